// Approvals and questions.

/** How long a request that has been closed keeps its place, so that no other takes it under a pointer. */
const LINGER_TIME = 3000;
const REQUEST_LIMIT = 100;

/** The cards of pending requests. */
class RequestList {
  /** By id, in the order in which they came. Each is `{request, node, closedAt}`. */
  #cards = new Map();

  /** `session` is the one whose page this is, if any. The requests of others name theirs. */
  constructor(node, session) {
    Object.assign(this, { node, session });
  }

  get isEmpty() {
    return this.#cards.size === 0;
  }

  show({ items, hasMore }, mayAnswer) {
    const pending = new Set(items.map(({ id }) => id));
    const fresh = items.filter(({ id }) => !this.#cards.has(id));
    const isPointedAt = this.node.matches(":hover") && matchMedia("(hover: hover)").matches;
    for (const [id, card] of this.#cards) {
      if (pending.has(id)) continue;
      card.closedAt ??= Date.now();
      // On a session's page a new card moves the others anyway, and needs the room.
      const hasLingered = !isPointedAt && Date.now() - card.closedAt > LINGER_TIME;
      if (hasLingered || (fresh.length > 0 && (this.session || this.#cards.size > 2 * REQUEST_LIMIT))) this.#cards.delete(id);
      else if (!card.node.matches(".closed")) this.#closeFromElsewhere(card);
    }
    for (const request of fresh) {
      const card = { request };
      card.node = renderRequest(request, request.session !== this.session, mayAnswer && ((body) => this.#answer(card, body)));
      this.#cards.set(request.id, card);
    }
    const rows = [...this.#cards].map(([id, { node }]) => [id, "", () => node]);
    sync(this.node, [...rows, hasMore && ["# more", "", () => el("p.none", {}, "More follow once these are answered.")]]);
  }

  async #answer(card, body) {
    try {
      const { resolution } = await change("POST", `requests/${card.request.id}`, { ...body, by: "inspector" });
      closeCard(card.node, resolutionText(resolution));
    } catch (error) {
      const closed = error.status === 409 && (await get(`requests/${card.request.id}`)).resolution;
      if (!closed) throw error;
      toast(`Your answer came too late. ${resolutionText(closed)}.`);
    } finally {
      refreshAll();
    }
  }

  #closeFromElsewhere({ request, node }) {
    closeCard(node, "No longer pending");
    get(`requests/${request.id}`).then(
      ({ resolution }) => resolution && closeCard(node, resolutionText(resolution)),
      (error) => closeCard(node, `No longer pending. ${error.message}`),
    );
  }
}

function resolutionText({ status, answer, by }) {
  return status === "answered" ? `${ANSWERS[answer.type] ?? answer.type} by ${by}` : capitalized(status);
}

/** The card keeps its size, and the text takes the place of its controls. */
function closeCard(node, text) {
  node.classList.add("closed");
  setText($(".outcome", node), text);
}

/** `answer(body)` sends an answer. Without it the card can only be read. */
function renderRequest(request, namesSession, answer) {
  const isApproval = request.kind === "approval";
  const title = isApproval ? ["Allow ", el("code", {}, plain(request.tool)), " to run?"] : "The agent asks";
  const facts = [
    namesSession && el("span", {}, "In ", sessionLink(request.session)),
    request.reason && el("span", {}, capitalized(request.reason)),
    request.expiresAt && el("span", {}, `Expires at ${moment(request.expiresAt)}`),
  ];
  const controls = !answer
    ? el("div.controls", {}, "You cannot answer this here.")
    : (isApproval ? approvalControls : questionControls)(request, answer);
  const input = request.input?.constructor === Object ? request.input : { arguments: request.input ?? null };
  return el(
    "section.request",
    { tabIndex: -1 },
    el("h2", {}, icon(isApproval ? "shield" : "question"), el("span", {}, title)),
    facts.some(Boolean) && el("p.about", {}, facts),
    isApproval ? argumentList(request.tool, input) : el("p", {}, request.text),
    el("footer", {}, controls, el("p.outcome", {})),
  );
}

const wordsField = (label) => el("input", { placeholder: label, ariaLabel: label, autocomplete: "off" });

/** Only the buttons answer: Enter in the reason does nothing. */
function approvalControls({ tool, session, once }, answer) {
  const reason = wordsField("Reason to deny (optional)");
  const allowAll = () =>
    askFirst({
      title: `Allow every later call of ${plain(tool)}?`,
      text: `This call runs, and so does every later call of ${plain(tool)} in ${session}, whatever its arguments, with nobody being asked. Only a rule that denies a call still stops it.`,
      verb: "Allow all",
      action: () => answer({ type: "allow-session" }),
    });
  return el(
    "div.controls",
    {},
    reason,
    steadyButton("button", "Deny", () => answer({ type: "deny", reason: reason.value.trim() || undefined })),
    !once && steadyButton("button", "Always allow…", allowAll),
    steadyButton("button.primary", "Allow once", () => answer({ type: "allow" })),
  );
}

function questionControls({ options = [] }, answer) {
  const words = wordsField("Your answer");
  const say = (text) => answer({ type: "text", text });
  const send = steadyButton("button.primary", "Answer", () => (words.value.trim() ? say(words.value) : words.focus()));
  words.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) send.click();
  };
  return el(
    "div.controls",
    {},
    options.length > 0 && el("div.options", {}, options.map((option) => steadyButton("button", option, () => say(option)))),
    words,
    steadyButton("button", "Decline", () => answer({ type: "deny" })),
    send,
  );
}

/** The pending requests of all sessions. */
class RequestsView {
  #closed = new AbortController();

  constructor() {
    const parts = showTemplate("#requests-template");
    const list = new RequestList(parts.requests, null);
    const refresh = async () => {
      list.show(await getList("requests", {}, REQUEST_LIMIT), access.allows("answer"));
      parts.none.hidden = !list.isEmpty;
    };
    parts.none.append(blank("check", "Nothing needs a person", "The approvals and questions of all sessions appear here."));
    document.title = "Requests · Abide";
    new Poller(refresh, { interval: 2000, signal: this.#closed.signal, onError: (error) => error.isRefusal && showError(error) });
  }

  close() {
    this.#closed.abort();
  }
}
