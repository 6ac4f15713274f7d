// Which tabs may hold a stream. Over HTTP/1.1 all tabs share six connections to a server, and a stream
// keeps one. So only the tabs that were used last have a stream, and the others poll.

const MAX_STREAMING_TABS = 2;

class StreamTurns {
  #id = newId("tab");
  #channel = new BroadcastChannel("abide streams");
  /** The tabs that have asked after this one did, or null if this one has not asked. */
  #later = null;
  #askedAt = 0;
  #onChange = null;

  constructor() {
    this.#channel.onmessage = ({ data }) => this.#hear(data);
    for (const type of ["focus", "pointerdown", "keydown", "pageshow"]) addEventListener(type, () => this.#ask());
    document.addEventListener("visibilitychange", () => (document.hidden ? this.#giveUp() : this.#ask()));
    addEventListener("pagehide", () => this.#giveUp());
  }

  get isOurs() {
    return this.#later !== null && this.#later.size < MAX_STREAMING_TABS;
  }

  /** Asks for a turn until `signal` aborts. `onChange` is called when `isOurs` may have changed. */
  want(signal, onChange) {
    this.#onChange = onChange;
    signal.addEventListener("abort", () => {
      this.#onChange = null;
      this.#giveUp();
    });
    this.#ask();
  }

  #ask() {
    if (!this.#onChange || document.hidden || this.#later?.size === 0) return;
    this.#later = new Set();
    this.#askedAt = Date.now();
    this.#channel.postMessage({ tab: this.#id, askedAt: this.#askedAt });
    this.#onChange();
  }

  #giveUp() {
    this.#later = null;
    this.#channel.postMessage({ tab: this.#id, askedAt: null });
    this.#onChange?.();
  }

  #hear({ tab, askedAt }) {
    // Of two tabs that ask at the same moment each yields to the other, which errs on the safe side.
    if (askedAt !== null && askedAt >= this.#askedAt) this.#later?.add(tab);
    else this.#later?.delete(tab);
    this.#onChange?.();
  }
}

const streamTurns = new StreamTurns();
