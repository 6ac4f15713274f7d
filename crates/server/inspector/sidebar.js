// The sessions by last activity: in groups by status, with those that need a person first, or as the
// server finds them for a search.

const STATUSES = ["waiting", "parked", "failed", "running", "idle"];
const SESSION_PAGE = 25;
const SESSION_LIMIT = 400;
const COUNTED_REQUESTS = 20;
/** A deletion, or a timer that has run out, is not among the latest activity. */
const FULL_READ_INTERVAL = 10_000;
const SEARCH_DELAY = 150;

class Sidebar {
  #poller = null;
  /** How many sessions are wanted of each group, if that is more than a page. */
  #wanted = new Map();
  /** What was last read: its `search`, `groups` and `requests`. */
  #shown = null;
  #latest = null;
  #fullReadAt = 0;
  #searchTimer;

  constructor() {
    $("#search").oninput = () => {
      $("#sessions").ariaBusy = "true";
      this.#wanted.delete("found");
      clearTimeout(this.#searchTimer);
      this.#searchTimer = setTimeout(() => this.refresh(), SEARCH_DELAY);
    };
  }

  /** Keeps the list up to date until `signal` aborts. */
  start(signal) {
    this.#shown = null;
    this.#fullReadAt = 0;
    $("#search").value = "";
    $("#sessions").replaceChildren();
    const onError = (error) => error.isRefusal && sync($("#sessions"), [noteRow(error.message)]);
    this.#poller = new Poller(() => this.#read(signal), { interval: 2000, signal, onError });
  }

  refresh() {
    this.#fullReadAt = 0;
    this.#poller.refresh();
  }

  get isEmpty() {
    return this.#shown?.search === "" && this.#shown.groups.every(({ items }) => items.length === 0);
  }

  /** While nothing happens, one small request shows that the rest need not be made. */
  async #read(signal) {
    const probe = get("sessions", { sort: "updated", limit: 3 }).then(({ items }) => items.map(({ id, head }) => [id, head]).join());
    if (Date.now() >= this.#fullReadAt || (await probe) !== this.#latest) {
      this.#fullReadAt = Date.now() + FULL_READ_INTERVAL;
      this.#latest = null;
      // The lists must be no older than the probe that stands for them.
      const latest = await probe;
      const search = $("#search").value.trim();
      const [requests, ...groups] = await Promise.all([
        getList("requests", {}, COUNTED_REQUESTS),
        ...(search ? [this.#group("found", { q: search })] : STATUSES.map((status) => this.#group(status, { status }))),
      ]);
      if (signal.aborted) return;
      this.#shown = { search, groups, requests };
      this.#latest = latest;
    }
    this.render();
  }

  async #group(name, query) {
    const wanted = this.#wanted.get(name) ?? SESSION_PAGE;
    return { name, wanted, ...(await getList("sessions", { ...query, sort: "updated" }, wanted)) };
  }

  render() {
    $("#all-requests").ariaCurrent = location.hash === REQUESTS_ADDRESS ? "page" : null;
    if (!this.#shown) return;
    const { search, groups, requests } = this.#shown;
    setText($("#all-requests .count"), requests.items.length > 0 ? `${requests.items.length}${requests.hasMore ? "+" : ""}` : "");
    // A session that changed its status between two of the requests is in both lists.
    const listed = new Map(groups.flatMap(({ items }) => items).map((session) => [session.id, session]));
    // Outside a search, a root stands for its sub-agents.
    const isShown = (session) => listed.get(session.id) === session && (search || !listed.has(session.caller?.root ?? session.caller?.session));
    const rows = groups.flatMap((group) => this.#groupRows(group, group.items.filter(isShown)));
    sync($("#sessions"), rows.some(Boolean) ? rows : [noteRow(search ? "No session has that in its id or title." : "No sessions yet.")]);
    $("#sessions").ariaBusy = String(search !== $("#search").value.trim());
    if (!view) showWelcome();
  }

  #groupRows({ name, wanted, hasMore }, sessions) {
    const total = `${sessions.length}${hasMore ? "+" : ""}`;
    const showMore = () => {
      this.#wanted.set(name, wanted * 2);
      this.refresh();
    };
    const more = () =>
      wanted < SESSION_LIMIT ? button("button.pager", "Show more", showMore) : el("p.none", {}, "Search to find the others.");
    return [
      (sessions.length > 0 || hasMore) && [`# ${name}`, total, () => el("h2", {}, capitalized(name), el("span", {}, total))],
      ...sessions.map((session) => sessionRow(session, session.id, name === "found")),
      hasMore && [`+ ${name}`, wanted, more],
    ];
  }

  /** Opens the session this many places from the selected one. */
  step(places) {
    const links = [...document.querySelectorAll("#sessions a")];
    const link = links[links.findIndex((link) => link.ariaCurrent) + places];
    link?.scrollIntoView({ block: "nearest" });
    link?.click();
  }
}

const noteRow = (text) => ["# none", text, () => el("p.none", {}, text)];

/** A link to a session, with `line` under its title. Outside a group, colour alone must not tell its status. */
function sessionRow({ id, title, status, reason, timeUpdated }, line, namesStatus) {
  const current = id === selectedId();
  const note = reason ? reasonLabel(reason) : namesStatus && status !== "idle" && status;
  const build = (old) => {
    const link = old ?? el("a", { href: sessionAddress(id) });
    Object.assign(link, { className: `session ${status}`, ariaCurrent: current ? "page" : null });
    link.replaceChildren(
      el("b", {}, title ?? "No prompt yet"),
      el("time", {}, age(timeUpdated)),
      el("span", {}, el("code", {}, line), note && el("em", {}, note)),
    );
    return link;
  };
  return [id, JSON.stringify([title, status, line, note, age(timeUpdated), current]), build];
}
