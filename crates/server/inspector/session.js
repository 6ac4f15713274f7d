// One session: it follows the event stream, and reads what changed from the API.

class SessionView {
  #closed = new AbortController();
  #session = null;
  #reverted = false;
  /** The id of the draft, kept so that sending it again after a failure cannot admit it twice. */
  #draftId = null;

  constructor(id) {
    this.id = id;
    this.path = `sessions/${encodeURIComponent(id)}`;
    const page = document.importNode($("#session-template").content, true);
    addIcons(page);
    this.parts = Object.fromEntries([...page.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
    this.transcript = new Transcript(this.path, this.parts);
    this.details = new Details(this.path, this.parts);
    this.#listen();
    $("#main").replaceChildren(page);
    this.#run().catch((error) => this.#fail(error));
  }

  close() {
    this.#closed.abort();
    showLink("stream", true);
  }

  async #run() {
    const { head } = await get(this.path);
    await Promise.all([this.transcript.showLatest(), this.details.load(head)]);
    const refresh = coalesced(() => this.#refresh().catch((error) => error.isFinal && this.#fail(error)), 80);
    // Why a runtime cannot run a session is in no event.
    const poll = setInterval(refresh, 3000);
    const onFrame = (frame) => {
      if ("offset" in frame) return this.transcript.addDelta(frame);
      if ("seq" in frame) this.details.addEvent(frame);
      if (frame.type === "caught-up") showLink("stream", true);
      this.#reverted ||= eventName(frame) === "revert.committed";
      refresh();
    };
    const stream = follow(this.path, head, this.#closed.signal, onFrame, () => showLink("stream", false));
    await stream.finally(() => clearInterval(poll));
  }

  #fail(error) {
    if (this.#closed.signal.aborted) return;
    this.close();
    const title = error.status === 404 ? "There is no such session" : "This session cannot be shown";
    $("#main").replaceChildren(blank("cross", title, error.message, button("button", "Try again", route)));
  }

  async #refresh() {
    const reverted = this.#reverted;
    const [session, requests, inbox, todos] = await Promise.all([
      get(this.path),
      get("requests", { session: this.id }),
      get(`${this.path}/prompts`),
      get(`${this.path}/todos`),
      reverted ? this.transcript.showLatest() : this.transcript.update(),
    ]);
    if (reverted) this.#reverted = false;
    if (this.#closed.signal.aborted) return;
    if (session.status !== this.#session?.status) sidebar.refresh();
    this.#session = session;
    this.#showHeader(inbox.items.some((input) => !input.wakePending));
    sync(this.parts.requests, [this.#notice(), ...requests.items.map((request) => this.#requestRow(request))]);
    this.details.show({ session, inbox, todos });
  }

  #showHeader(hasHeldInput) {
    const { id, title, status, model, agent, attributes = {}, writable } = this.#session;
    const { parts } = this;
    const busy = status === "running" || status === "waiting";
    const labels = Object.entries(attributes).map(([key, value]) => `${key}: ${value}`);
    const facts = [id, model, agent, ...labels].filter(Boolean);
    document.title = `${title ?? id} · Abide`;
    if (parts.title.textContent !== (title ?? id)) parts.title.textContent = title ?? id;
    sync(parts.facts, facts.map((fact, index) => [index, fact, () => el("span", {}, fact)]));
    sync(parts.status, [["", status, () => el(`span.status.${status}`, {}, capitalized(status))]]);
    parts.interrupt.hidden = !busy;
    parts.resume.hidden = !writable || !(status === "parked" || hasHeldInput);
    parts.composer.hidden = !writable;
    parts.queue.hidden = !busy;
    parts.send.textContent = busy ? "Steer" : "Send";
    parts.draft.placeholder = busy ? "Steer the agent while it works" : "Send a prompt";
  }

  #notice() {
    const { status, reason, error, revert, writable } = this.#session;
    const banner = (tone, symbol, text) => ["notice", text, () => el(`div.banner.${tone}`, {}, icon(symbol), el("p", {}, text))];
    if (reason && !["approval", "question"].includes(reason.type)) {
      return banner(status === "parked" ? "parked" : "waiting", "clock", explain(reason));
    }
    if (error) return banner("bad", "cross", `The last prompt failed: ${error.message}`);
    if (revert !== null) return banner("waiting", "back", "A revert is staged. No prompt is admitted until it is done or dropped.");
    if (this.#session.caller) return banner("neutral", "dot", `This is a sub-agent of ${this.#session.caller.session}.`);
    return !writable && banner("neutral", "shield", "Read-only: this session was set up with rights that this server does not give.");
  }

  #requestRow(request) {
    const { writable } = this.#session;
    return [request.id, writable, () => renderRequest(request, writable)];
  }

  #listen() {
    const { composer, draft, send, queue, interrupt, resume } = this.parts;
    interrupt.onclick = () => api("POST", `${this.path}/interrupt`).catch(toast);
    resume.onclick = () => api("POST", `${this.path}/resume`).catch(toast);
    draft.value = sessionStorage.getItem(`draft ${this.id}`) ?? "";
    draft.oninput = () => {
      this.#draftId = null;
      sessionStorage.setItem(`draft ${this.id}`, draft.value.length > LONG_TEXT ? "" : draft.value);
    };
    draft.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      composer.requestSubmit(event.altKey ? queue : send);
    };
    composer.onsubmit = (event) => {
      event.preventDefault();
      this.#send(event.submitter.value).catch(toast);
    };
  }

  async #send(delivery) {
    const { draft } = this.parts;
    const id = (this.#draftId ??= `page_${crypto.getRandomValues(new BigUint64Array(2)).join("")}`);
    await api("POST", `${this.path}/prompts`, { id, text: draft.value, delivery });
    if (id === this.#draftId) {
      draft.value = "";
      draft.oninput();
    }
    await this.transcript.showLatest();
  }
}

function renderRequest(request, writable) {
  const answer = (body) => api("POST", `requests/${request.id}`, { ...body, by: "inspector" });
  const isApproval = request.kind === "approval";
  const words = el("input", isApproval ? { placeholder: "Reason to deny (optional)" } : { placeholder: "Your answer" });
  words.ariaLabel = words.placeholder;
  const deny = () => answer({ type: "deny", reason: (isApproval && words.value) || undefined });
  const say = (text) => answer({ type: "text", text });
  words.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) (isApproval ? deny() : say(words.value)).catch(toast);
  };
  const title = isApproval ? ["Allow ", el("code", {}, request.tool), " to run?"] : "The agent asks";
  const options = (request.options ?? []).map((option) => button("button", option, () => say(option)));
  const body = isApproval
    ? argumentList(request.input ?? {})
    : [el("p", {}, request.text), writable && options.length > 0 && el("div.options", {}, options)];
  const actions = isApproval
    ? [
        button("button", "Deny", deny),
        button("button", "Allow for session", () => answer({ type: "allow-session" })),
        button("button.primary", "Allow once", () => answer({ type: "allow" })),
      ]
    : [button("button", "Decline", deny), button("button.primary", "Answer", () => say(words.value))];
  return el(
    "section.request",
    {},
    el("h2", {}, icon(isApproval ? "shield" : "question"), el("span", {}, title)),
    body,
    writable && el("footer", {}, words, actions),
  );
}
