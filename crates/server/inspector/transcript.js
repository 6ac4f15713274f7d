// A window on the transcript. It slides as the reader scrolls, so its cost is that of the window.

const MESSAGE_PAGE = 50;
const MESSAGE_WINDOW = 200;
/** How near an edge, in pixels, the next page is fetched. */
const SCROLL_MARGIN = 800;

class Transcript {
  #messages = [];
  #hasOlder = false;
  #hasNewer = false;
  #following = true;
  /** Output that no event holds yet, by message and part. */
  #streams = new Map();
  /** The rows after the last message, each with the id of its prompt as its key. */
  #waiting = [];
  #isLoaded = false;
  #frame = 0;
  #turn = Promise.resolve();
  #isSliding = false;

  /** `context` is passed on to `renderMessage`. */
  constructor(context, { scroller, messages, first, latest }) {
    Object.assign(this, { context, scroller, list: messages, first, latest });
    let top = 0;
    scroller.onscroll = () => {
      // Content that grows moves the end away too, but only the reader scrolls up.
      if (isAtEnd(scroller)) this.#following = !this.#hasNewer;
      else if (scroller.scrollTop < top) this.#following = false;
      top = scroller.scrollTop;
      this.#showJumps();
      if (this.#isSliding) return;
      this.#isSliding = true;
      this.#inTurn(() => this.#slide()).catch(showError);
    };
    first.onclick = () => this.#inTurn(() => this.#loadFirst()).catch(showError);
    latest.onclick = () => this.showLatest().catch(showError);
    new ResizeObserver(() => this.#following && this.#toEnd()).observe(scroller);
  }

  showLatest() {
    return this.#inTurn(() => this.#loadLatest());
  }

  /** Brings the end into view. It needs the server only if the window is elsewhere. */
  follow() {
    this.#following = true;
    if (this.#hasNewer) this.showLatest().catch(showError);
    else this.#render();
  }

  /** Shows these prompts after the last message, and brings the open message up to date. */
  show(waiting) {
    this.#waiting = waiting;
    this.#render();
  }

  /** Takes in what the log has gained. */
  update() {
    return this.#inTurn(async () => {
      if (!this.#hasNewer) await this.#loadNewer();
      if (this.#hasNewer && this.#following) await this.#loadLatest();
    });
  }

  addDelta({ message, part, offset, text }) {
    const key = `${message}:${part}`;
    const stream = this.#streams.get(key) ?? { text: "", bytes: 0 };
    stream.text += offset === stream.bytes ? text : ` … ${text}`;
    stream.bytes = offset + new TextEncoder().encode(text).length;
    this.#streams.set(key, stream);
    for (const old of this.#streams.keys()) if (parseInt(old) < message - 200) this.#streams.delete(old);
    if (this.#frame) return;
    this.#frame = requestAnimationFrame(() => {
      this.#frame = 0;
      this.#render();
    });
  }

  /** Each load begins where the last one ended, so no two may overlap. */
  #inTurn(load) {
    const done = this.#turn.then(load);
    this.#turn = Promise.allSettled([done]);
    return done;
  }

  #page(order, cursor) {
    return get(`${this.context.path}/messages`, { order, cursor, limit: MESSAGE_PAGE });
  }

  async #slide() {
    this.#isSliding = false;
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (this.#hasOlder && scrollTop < SCROLL_MARGIN && !this.#following) await this.#loadOlder();
    else if (this.#hasNewer && scrollHeight - scrollTop - clientHeight < SCROLL_MARGIN) await this.#loadNewer();
  }

  async #loadLatest() {
    const { items, next } = await this.#page("desc");
    this.#messages = items.reverse();
    this.#hasOlder = next !== null;
    this.#hasNewer = false;
    this.#following = true;
    this.#isLoaded = true;
    this.#render();
  }

  async #loadFirst() {
    const { items, next } = await this.#page("asc");
    this.#messages = items;
    this.#hasOlder = false;
    this.#hasNewer = next !== null;
    this.#following = false;
    this.#render();
    this.scroller.scrollTop = 0;
    this.scroller.focus();
  }

  async #loadOlder() {
    const { items, next } = await this.#page("desc", this.#messages[0].seq);
    const all = [...items.reverse(), ...this.#messages];
    this.#messages = all.slice(0, MESSAGE_WINDOW);
    this.#hasOlder = next !== null;
    this.#hasNewer ||= all.length > MESSAGE_WINDOW;
    this.#render();
  }

  async #loadNewer() {
    const open = this.#messages.findIndex(isOpen);
    const whole = open < 0 ? this.#messages : this.#messages.slice(0, open);
    const { items, next } = await this.#page("asc", whole.at(-1)?.seq);
    const all = [...whole, ...items];
    const wouldLoseThePlace = !this.#following && !this.#hasNewer && all.length > MESSAGE_WINDOW;
    this.#messages = wouldLoseThePlace ? all.slice(0, MESSAGE_WINDOW) : all.slice(-MESSAGE_WINDOW);
    this.#hasOlder ||= this.#messages[0] !== all[0];
    this.#hasNewer = next !== null || wouldLoseThePlace;
    this.#render();
  }

  #render() {
    const row = (message) => {
      const streamed = (part) => this.#streams.get(`${message.seq}:${part}`)?.text ?? "";
      const signature = isOpen(message) ? Symbol("may have changed") : "whole";
      return [`# ${message.seq}`, signature, (old) => renderMessage(this.context, message, streamed, old)];
    };
    // The inbox and the messages are read apart, so a prompt can be in both.
    const entered = new Set(this.#messages.map((message) => message.id));
    const waiting = this.#hasNewer ? [] : this.#waiting.filter(([id]) => !entered.has(id));
    const rows = [...this.#messages.map(row), ...waiting];
    const empty = () => blank("speech", "No messages yet", "A prompt is on disk before the server acknowledges it.");
    const edge = this.scroller.getBoundingClientRect().top;
    const anchor = !this.#following && [...this.list.children].find((node) => node.getBoundingClientRect().bottom > edge);
    const before = anchor?.offsetTop;
    sync(this.list, rows.length > 0 || !this.#isLoaded ? rows : [["# none", "", empty]]);
    if (this.#following) this.#toEnd();
    else if (anchor?.isConnected) this.scroller.scrollTop += anchor.offsetTop - before;
    this.#showJumps();
  }

  #showJumps() {
    this.latest.hidden = this.#following;
    this.first.hidden = !this.#hasOlder && this.scroller.scrollTop < this.scroller.clientHeight;
  }

  #toEnd() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }
}

const isOpen = (message) => message.type === "assistant" && !message.finish;
