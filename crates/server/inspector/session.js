// One session. It asks for the session's row when an event arrives and every second, and reads the
// rest when that has changed.

const INBOX_LIMIT = 100;

class SessionView {
  #closed = new AbortController();
  /** What was last read, or null until all of it has been. */
  #facts = null;
  /** The session's row, as soon as it has been read. */
  #session = null;
  #wantsFocus = false;

  constructor(id) {
    const { signal } = this.#closed;
    this.id = id;
    this.path = sessionPath(id);
    this.parts = showTemplate("#session-template");
    this.poller = new Poller(() => this.#refresh(), { interval: 1000, signal, onError: (error) => this.#showFailure(error) });
    this.log = new EventLog(this.path, signal, {
      onNews: () => this.poller.refresh(),
      onDelta: (delta) => this.transcript.addDelta(delta),
    });
    this.transcript = new Transcript(this.#messageContext(), this.parts);
    this.details = new Details(this.log, this.parts);
    this.requests = new RequestList(this.parts.requests, id);
    this.composer = new Composer(id, this.parts, () => this.transcript.follow());
    this.composer.outbox.onChange = () => this.#showWaitingPrompts();
    const interrupt = () => change("POST", `${this.path}/interrupt`).then(refreshAll);
    this.interrupt = steadyButton("button.labelled", [icon("stop"), el("span", {}, "Interrupt")], interrupt);
    this.interrupt.hidden = true;
    this.parts.status.after(this.interrupt);
    setText(this.parts.title, id);
  }

  close() {
    this.#closed.abort();
    this.composer.outbox.onChange = null;
  }

  focusComposer() {
    this.#wantsFocus = !this.#facts;
    this.parts.draft.focus();
  }

  /** What a message needs to know of its session. */
  #messageContext() {
    const revert = (prompt) => askToRevert(this.id, prompt, () => this.composer.restore(prompt.prompt.text));
    return {
      path: this.path,
      progress: (part) => this.log.progress(part),
      // A message that is newer than the row shows that the session has been taken since.
      isCutOff: (message) => isAbandoned(this.#session) && message.seq <= this.#session.head,
      promptActions: (prompt) => [
        mayFork(this.#session) && button("button.small", "Fork…", () => askToFork(this.id, prompt)),
        mayControl(this.#session) && button("button.small", "Revert…", () => revert(prompt)),
      ],
    };
  }

  async #refresh() {
    const session = await get(this.path);
    if (this.#closed.signal.aborted) return;
    const before = this.#facts?.session;
    // It was deleted and made again, or the database was restored.
    if (before && (session.timeCreated !== before.timeCreated || session.head < before.head)) return route();
    this.#session = session;
    await this.log.catchUp(session.head);
    const [facts] = await Promise.all([this.#read(session), this.details.load(session)]);
    this.#facts = facts;
    await this.composer.outbox.settle(session.head);
    if (this.#closed.signal.aborted) return;
    if (before && session.status !== before.status) sidebar.refresh();
    this.#show();
  }

  /** The facts that go with `session`. Only those that its new events can have changed are read again. */
  async #read(session) {
    const old = this.#facts;
    const saw = (pattern) => this.log.hasSince(old?.session.head ?? -1, pattern);
    const items = async (name) => (await get(`${this.path}/${name}`)).items;
    const hasGrown = session.head !== old?.session.head;
    // A sub-agent's request is in the sub-agent's log.
    const [requests, inbox, schedules, todos] = await Promise.all([
      saw(/^(?!tool\.progress)/) || session.children ? getList("requests", { session: this.id }, REQUEST_LIMIT) : old.requests,
      saw(/^(?!tool\.|text\.|reasoning\.)/) ? getList(`${this.path}/prompts`, {}, INBOX_LIMIT) : old.inbox,
      saw(/^(schedule\.|detached)/) ? items("schedules") : old.schedules,
      saw(/^(todo\.|revert\.committed)/) ? items("todos") : old.todos,
      hasGrown && (saw(/^revert\.committed/) ? this.transcript.showLatest() : this.transcript.update()),
    ]);
    return { session, requests, inbox, schedules, todos };
  }

  #show() {
    const { session, requests, inbox } = this.#facts;
    const { id, title, status, model, agent, attributes = {} } = session;
    const { parts } = this;
    const labels = Object.entries(attributes).map(([key, value]) => `${key}: ${value}`);
    const facts = [id, model, agent, ...labels].filter(Boolean);
    document.title = `${title ?? id} · Abide`;
    setText(parts.title, title ?? id);
    sync(parts.facts, facts.map((fact, index) => [index, fact, () => el("span", {}, fact)]));
    this.#showStatus(status);
    this.interrupt.hidden = !["running", "waiting", "parked"].includes(status) || !access.allows("prompt", "manage");
    this.#showTrouble(null);
    sync(parts.notices, noticeRows(session, inbox.items.some(isHeld)));
    // Whether a sub-agent's request can be answered depends on its root, which the server checks.
    this.requests.show(requests, access.allows("answer") && Boolean(session.writable || session.caller));
    this.composer.show(session);
    this.#showWaitingPrompts();
    this.details.show(this.#facts);
    if (this.#wantsFocus) this.focusComposer();
  }

  #showStatus(status) {
    sync(this.parts.status, [["", status, () => el(`span.status.${status}`, {}, capitalized(status))]]);
  }

  #showWaitingPrompts() {
    const inputs = this.#facts?.inbox.items ?? [];
    const row = (input) => [input.id, inputState(input), () => renderWaitingPrompt("accent", inputState(input), input.prompt.text)];
    const unsent = this.composer.rows().filter(([id]) => !inputs.some((input) => input.id === id));
    this.transcript.show([...inputs.map(row), ...unsent]);
  }

  /** It keeps asking, so the session appears by itself once it can be read. */
  #showFailure(error) {
    this.#showStatus("unknown");
    if (this.#facts && !error.isRefusal) return;
    const title = error.status === 404 ? "There is no such session" : `This session cannot be shown${error.isRefusal ? "" : " yet"}`;
    this.#showTrouble(["", error.message, () => blank("cross", title, error.message)]);
  }

  #showTrouble(row) {
    sync(this.parts.trouble, [row]);
    $("#main").classList.toggle("troubled", row !== null);
  }
}
