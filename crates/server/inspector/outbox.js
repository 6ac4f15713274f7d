// Prompts on their way to the server. Each has its id before it is first sent, and the tab's storage
// keeps both until the server has answered. So no retry and no reload can send one twice, or lose it.

const OUTBOX_LIMIT = 20;
/** The pauses before each further try. After the last, a person decides. */
const SEND_RETRY_DELAYS = [500, 1000, 2000, 4000];

/** Keeps `text` across a reload. Returns false if the browser has no room for it. */
function keep(key, text) {
  // An older text must not come back in place of one that does not fit.
  sessionStorage.removeItem(key);
  try {
    if (text) sessionStorage.setItem(key, text);
    return true;
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    return false;
  }
}

const storageKey = (kind, id) => `${kind} ${access.tenant ?? ""}/${id}`;

class Outbox {
  /** Those that have prompts, so that sending goes on while another session is open. */
  static #busy = new Map();

  /**
   * In order. Each is `{id, text, delivery}` with a `state`: "sending", "admitted" with the `seq` of
   * its event, or "unconfirmed" or "refused" with a `cause`.
   */
  prompts = [];
  onChange = null;
  #isSending = false;

  static of(id) {
    const key = storageKey("outbox", id);
    return Outbox.#busy.get(key) ?? new Outbox(key, sessionPath(id));
  }

  /** Stops all sending, since the next to sign in may be someone else. The storage keeps the prompts. */
  static stopAll() {
    for (const outbox of Outbox.#busy.values()) outbox.key = null;
    Outbox.#busy.clear();
  }

  constructor(key, path) {
    Object.assign(this, { key, path });
    const cause = "The page was left before the server answered.";
    this.prompts = JSON.parse(sessionStorage.getItem(key) ?? "[]").map((it) => ({ ...it, state: "unconfirmed", cause }));
  }

  get isFull() {
    return this.prompts.length >= OUTBOX_LIMIT;
  }

  add(text, delivery) {
    this.prompts.push({ id: newId("page"), text, delivery, state: "sending" });
    this.#changed();
  }

  sendAgain(prompt) {
    prompt.state = "sending";
    this.#changed();
  }

  remove(prompt) {
    this.prompts = this.prompts.filter((other) => other !== prompt);
    this.#changed();
  }

  /** Forgets the prompts that the server is known to have, now that all up to its event `head` is shown. */
  async settle(head) {
    // A try that was refused can have come after one whose reply was lost.
    for (const prompt of this.prompts.filter(({ state }) => state === "unconfirmed" || state === "refused")) {
      const known = await getIfAny(`${this.path}/prompts/${prompt.id}`);
      if (known) Object.assign(prompt, { state: "admitted", seq: known.admittedSeq });
      else if (prompt.state === "unconfirmed") prompt.cause = "The server has no record of it so far.";
    }
    for (const prompt of this.prompts) if (prompt.state === "admitted" && prompt.seq <= head) this.remove(prompt);
  }

  #changed() {
    if (!this.key) return;
    const open = this.prompts.filter(({ state }) => state !== "admitted");
    const stored = open.map(({ id, text, delivery }) => ({ id, text, delivery }));
    if (!keep(this.key, open.length > 0 ? JSON.stringify(stored) : "")) {
      toast("The browser has no room to keep this prompt. Do not reload until it is sent.");
    }
    if (open.length > 0) Outbox.#busy.set(this.key, this);
    else Outbox.#busy.delete(this.key);
    this.onChange?.();
    this.#sendNext();
  }

  /** They go one at a time, and none passes one that has failed, so that they keep their order. */
  async #sendNext() {
    const prompt = this.prompts.find(({ state }) => state !== "admitted");
    if (this.#isSending || prompt?.state !== "sending") return;
    this.#isSending = true;
    try {
      Object.assign(prompt, { seq: (await this.#send(prompt)).admittedSeq, state: "admitted" });
    } catch (error) {
      Object.assign(prompt, { state: error.isRefusal ? "refused" : "unconfirmed", cause: error.message });
    }
    this.#isSending = false;
    this.#changed();
    refreshAll();
  }

  async #send({ id, text, delivery }) {
    for (let tries = 0; ; tries++) {
      try {
        return await change("POST", `${this.path}/prompts`, { id, text, delivery });
      } catch (error) {
        if (error.isRefusal || tries === SEND_RETRY_DELAYS.length) throw error;
        await pause(SEND_RETRY_DELAYS[tries]);
        if (!this.key) throw error;
      }
    }
  }
}
