// The panel beside the transcript: what was spent, and a tab for each other view of the session.

const CHARTED_STEPS = 40;
/** A tree takes a request for each parent, so it is read less often than the session. */
const TREE_INTERVAL = 3000;
/** Below this width the panel covers the transcript, so it starts closed. `details.css` has it too. */
const NARROW = matchMedia("(max-width: 1120px)");

class Details {
  #tab = "timeline";
  /** An older stretch of the log, while the reader looks at one. */
  #past = null;
  #facts = null;
  #tree = null;
  #treeDueAt = 0;

  constructor(log, parts) {
    Object.assign(this, { log, parts });
    const tabs = [...parts.tabs.children];
    for (const [index, tab] of tabs.entries()) {
      tab.onclick = () => this.select(index);
      tab.onkeydown = ({ key }) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        const other = step && tabs.at((index + step) % tabs.length);
        other?.focus();
        other?.click();
      };
    }
    parts.showDetails.onclick = () => this.#toggle(parts.details.hidden);
    parts.hideDetails.onclick = () => this.#toggle(false);
    parts.details.onkeydown = ({ key }) => {
      if (key === "Escape" && NARROW.matches) this.#toggle(false);
    };
    this.#setOpen(!NARROW.matches && !localStorage.getItem("details closed"));
  }

  /** Reads what only the open tab needs. */
  async load(session) {
    if (this.#tab !== "tree" || this.parts.details.hidden || Date.now() < this.#treeDueAt) return;
    this.#tree = await loadTree(session);
    this.#treeDueAt = Date.now() + TREE_INTERVAL;
  }

  /** `facts` has the `session`, its `inbox`, its `schedules` and its `todos`. */
  show(facts) {
    this.#facts = facts;
    const following = this.#isOfLog && !this.#past && isAtEnd(this.parts.panel);
    this.#render();
    if (following) this.#scrollTo(Infinity);
  }

  select(index) {
    this.#tab = this.parts.tabs.children[index].value;
    this.#setOpen(true);
    if (this.#tab === "tree") refreshAll();
  }

  get #isOfLog() {
    return this.#tab === "timeline" || this.#tab === "events";
  }

  #toggle(isOpen) {
    this.#setOpen(isOpen);
    if (!NARROW.matches) localStorage.setItem("details closed", isOpen ? "" : "yes");
    (isOpen && NARROW.matches ? this.parts.hideDetails : this.parts.showDetails).focus();
  }

  #setOpen(isOpen) {
    this.parts.details.hidden = !isOpen;
    this.parts.showDetails.ariaExpanded = String(isOpen);
    this.#render();
    this.#scrollTo(this.#isOfLog ? Infinity : 0);
  }

  #scrollTo(top) {
    this.parts.panel.scrollTop = Math.min(top, this.parts.panel.scrollHeight);
  }

  async #turnTo(from, to, top) {
    this.#past = to > this.log.last ? null : await this.log.read(from, to);
    this.#render();
    this.#scrollTo(top);
  }

  #render() {
    const { details, tabs, usage, pending, panel } = this.parts;
    if (!this.#facts || details.hidden) return;
    const { session, inbox } = this.#facts;
    for (const tab of tabs.children) {
      const selected = tab.value === this.#tab;
      Object.assign(tab, { ariaSelected: String(selected), tabIndex: selected ? 0 : -1 });
    }
    const { entries } = new Timeline(this.log.events, isAbandoned(session) && this.log.last === session.head);
    const steps = entries.filter((entry) => "input" in entry).slice(-CHARTED_STEPS);
    sync(usage, [["", JSON.stringify([session.usage, session.childUsage, steps]), () => renderUsage(session, steps)]]);
    setText(pending, inbox.items.length > 0 ? `${inbox.items.length}${inbox.hasMore ? "+" : ""}` : "");
    panel.ariaLabel = capitalized(this.#tab);
    sync(panel, this.#rows(entries));
  }

  #rows(entries) {
    switch (this.#tab) {
      case "inbox":
        return inboxRows(this.#facts);
      case "tree":
        return treeRows(this.#tree);
      case "setup":
        return setupRows(() => this.#facts.session);
      case "events":
        return this.#paged((this.#past ?? this.log.events).map((event) => [event.seq, "", () => renderEvent(event)]));
      default: {
        const shown = this.#past ? new Timeline(this.#past, false).entries : entries;
        return this.#paged(shown.map((entry) => [entry.key, JSON.stringify(entry), () => renderEntry(entry)]));
      }
    }
  }

  #paged(rows) {
    const events = this.#past ?? this.log.events;
    const first = events[0].seq;
    const end = events.at(-1).seq + 1;
    const pager = (label, key, ...place) => [label, key, () => button("button.pager", label, () => this.#turnTo(...place))];
    return [
      first > 0 && pager("Earlier", first, first - EVENT_WINDOW, first, Infinity),
      ...rows,
      this.#past && pager("Later", end, end, end + EVENT_WINDOW, 0),
    ];
  }
}

function renderEvent(event) {
  const summary = [el("span.seq", {}, event.seq), el("code", {}, eventName(event)), clock(event.time)];
  return fold("event", summary, () => preformatted(JSON.stringify(event, null, 2)));
}
