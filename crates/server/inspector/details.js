// The panel beside the transcript: token use, the timeline, the inbox and the raw events.

const EVENT_WINDOW = 400;
const CHARTED_STEPS = 40;
const TODO_ICONS = { completed: "check", in_progress: "play", cancelled: "cross" };

class Details {
  #tab = "timeline";
  /** The newest events. */
  #tail = [];
  /** An older stretch, while the reader looks at one. */
  #past = null;
  #facts = null;

  constructor(path, parts) {
    Object.assign(this, { path, parts });
    const tabs = [...parts.tabs.children];
    for (const [index, tab] of tabs.entries()) {
      tab.onclick = () => this.#select(tab.value);
      tab.onkeydown = ({ key }) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        const other = step && tabs.at((index + step) % tabs.length);
        other?.focus();
        other?.click();
      };
    }
  }

  async load(head) {
    this.#tail = await this.#stretch(head + 1 - EVENT_WINDOW, head + 1);
  }

  addEvent(event) {
    this.#tail.push(event);
    if (this.#tail.length > EVENT_WINDOW) this.#tail.shift();
  }

  show(facts) {
    this.#facts = facts;
    const following = !this.#past && isAtEnd(this.parts.panel);
    this.#render();
    if (following && this.#tab !== "inbox") this.#scrollTo(Infinity);
  }

  #select(tab) {
    this.#tab = tab;
    this.#render();
    this.#scrollTo(tab === "inbox" ? 0 : Infinity);
  }

  #scrollTo(top) {
    this.parts.panel.scrollTop = Math.min(top, this.parts.panel.scrollHeight);
  }

  async #stretch(from, to) {
    const query = { cursor: from > 0 ? from - 1 : undefined, limit: to - Math.max(from, 0) };
    return (await get(`${this.path}/log`, query)).items;
  }

  async #turnTo(from, to, top) {
    this.#past = to > this.#tail.at(-1).seq ? null : await this.#stretch(from, to);
    this.#render();
    this.#scrollTo(top);
  }

  #render() {
    if (!this.#facts) return;
    const { session, inbox } = this.#facts;
    const { tabs, usage, pending, panel } = this.parts;
    for (const tab of tabs.children) {
      const selected = tab.value === this.#tab;
      Object.assign(tab, { ariaSelected: String(selected), tabIndex: selected ? 0 : -1 });
    }
    const steps = timelineOf(this.#tail).filter((entry) => "input" in entry);
    usage.replaceChildren(renderUsage(session, steps.slice(-CHARTED_STEPS)));
    pending.textContent = inbox.items.length > 0 ? `${inbox.items.length}${inbox.next ? "+" : ""}` : "";
    sync(panel, this.#tab === "inbox" ? this.#inboxRows() : this.#logRows());
  }

  #logRows() {
    const events = this.#past ?? this.#tail;
    const [first, end] = [events[0].seq, events.at(-1).seq + 1];
    const pager = (label, key, ...place) => [label, key, () => button("button.pager", label, () => this.#turnTo(...place))];
    const rows =
      this.#tab === "events"
        ? events.map((event) => [event.seq, "", () => renderEvent(event)])
        : timelineOf(events).map((entry) => [entry.key, JSON.stringify(entry), () => renderEntry(entry)]);
    return [
      first > 0 && pager("Earlier", first, first - EVENT_WINDOW, first, Infinity),
      ...rows,
      this.#past && pager("Later", end, end, end + EVENT_WINDOW, 0),
    ];
  }

  #inboxRows() {
    const { session, inbox, todos } = this.#facts;
    const pending = ({ id, prompt, delivery, wakePending }) => {
      const when = { steer: "Steers the next step", queue: "Queued" }[delivery];
      const cancel = () => api("DELETE", `${this.path}/prompts/${id}`);
      const header = [el("b", {}, wakePending ? when : "Held until resumed"), session.writable && button("button", "Cancel", cancel)];
      return el("div.pending", {}, el("header", {}, header), el("p", {}, prompt.text.slice(0, 600)));
    };
    const todo = ({ text, status }) => {
      const node = el("li", { title: status }, icon(TODO_ICONS[status] ?? "dot"), text);
      node.dataset.state = status;
      return node;
    };
    const none = () => blank("check", "The inbox is empty", "Prompts wait here until they enter the conversation.");
    const plan = () => el("section.todos", {}, el("h2", {}, "The agent’s to-do list"), el("ul", {}, todos.items.map(todo)));
    return [
      ...inbox.items.map((input) => [`prompt ${input.id}`, input.wakePending, () => pending(input)]),
      inbox.items.length === 0 && ["none", "", none],
      todos.items.length > 0 && ["todos", JSON.stringify(todos), plan],
    ];
  }
}

function renderEvent(event) {
  const summary = [el("span.seq", {}, event.seq), el("code", {}, eventName(event)), clock(event.time)];
  return fold("event", summary, () => preformatted(JSON.stringify(event, null, 2)));
}
