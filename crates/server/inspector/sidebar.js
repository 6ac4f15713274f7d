// The sessions, grouped by status, with those that need a person first.

const STATUSES = ["waiting", "parked", "failed", "running", "idle"];
const SESSION_PAGE = 25;

class Sidebar {
  #wanted = Object.fromEntries(STATUSES.map((status) => [status, SESSION_PAGE]));
  #groups = null;

  refresh = coalesced(async () => {
    try {
      this.#groups = await Promise.all(STATUSES.map((status) => this.#load(status)));
      showLink("list", true);
      this.render();
    } catch {
      showLink("list", false);
    }
  }, 200);

  get isEmpty() {
    return this.#groups?.every((group) => group.sessions.length === 0);
  }

  async #load(status) {
    const sessions = [];
    let cursor;
    do {
      const limit = Math.min(this.#wanted[status] - sessions.length, 1000);
      const page = await get("sessions", { status, cursor, limit });
      sessions.push(...page.items);
      cursor = page.next;
    } while (cursor && sessions.length < this.#wanted[status]);
    return { status, sessions, more: cursor !== null };
  }

  render() {
    if (!this.#groups) return;
    const filter = $("#filter").value.trim().toLowerCase();
    // A session that changed its status between two of the requests is in both lists.
    const seen = new Set();
    const matches = ({ id, title }) => `${id} ${title ?? ""}`.toLowerCase().includes(filter) && !seen.has(id) && seen.add(id);
    const rows = this.#groups.flatMap(({ status, sessions, more }) => {
      const shown = sessions.filter(matches);
      const total = `${shown.length}${more ? "+" : ""}`;
      const heading = () => el("h2", {}, capitalized(status), el("span", {}, total));
      const showMore = () => {
        this.#wanted[status] *= 2;
        return this.refresh();
      };
      return [
        (shown.length > 0 || more) && [`# ${status}`, total, heading],
        ...shown.map(sessionRow),
        more && [`+ ${status}`, "", () => button("button.pager", "Show more", showMore)],
      ];
    });
    const text = filter ? "No listed session matches." : "No sessions yet.";
    sync($("#sessions"), rows.some(Boolean) ? rows : [["# none", text, () => el("p.none", {}, text)]]);
    if (!selectedId()) showWelcome();
  }

  /** Opens the session this many places from the selected one. */
  step(places) {
    const links = [...document.querySelectorAll("#sessions a")];
    const link = links[links.findIndex((link) => link.ariaCurrent) + places];
    link?.scrollIntoView({ block: "nearest" });
    link?.click();
  }
}

function sessionRow({ id, title, status, reason, timeUpdated }) {
  const current = id === selectedId();
  const note = reason ? reason.type.replaceAll("-", " ") : "";
  const build = (old) => {
    const link = old ?? el("a", { href: `#/${id}` });
    Object.assign(link, { className: `session ${status}`, ariaCurrent: current ? "page" : null });
    link.replaceChildren(
      el("b", {}, title ?? "No prompt yet"),
      el("time", {}, age(timeUpdated)),
      el("span", {}, el("code", {}, id), note && el("em", {}, note)),
    );
    return link;
  };
  return [id, JSON.stringify([title, status, note, age(timeUpdated), current]), build];
}
