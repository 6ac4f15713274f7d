// Signing in, routing and the keyboard.

const sidebar = new Sidebar();
const links = { list: true, stream: true };
let view = null;
let server = null;

const selectedId = () => (location.hash.startsWith("#/") ? location.hash.slice(2) : "");

/** The page is live while both the list and the open session's stream get through. */
function showLink(name, isUp) {
  links[name] = isUp;
  const live = links.list && links.stream;
  const text = live ? "Live" : "Reconnecting…";
  if ($("#link").textContent !== text) $("#link").textContent = text;
  $("#app").classList.toggle("offline", !live);
}

function showWelcome() {
  const create = () => button("button.primary", "New session", openCreate);
  const first = ["Create one here, through the API, or with ", el("code", {}, "abide run"), " in the server’s directory."];
  const build = () =>
    sidebar.isEmpty
      ? blank("pulse", "No sessions yet", first, create())
      : blank("pulse", "Choose a session", "Those that need a person are at the top of the list.", create());
  sync($("#main"), [["welcome", sidebar.isEmpty, build]]);
}

function route() {
  if ($("#app").hidden) return;
  view?.close();
  document.title = "Abide";
  view = selectedId() ? new SessionView(selectedId()) : null;
  $("#app").classList.toggle("has-session", view !== null);
  if (!view) $("#main").replaceChildren();
  sidebar.render();
}

function openCreate() {
  const form = $("#create form");
  form.reset();
  $(".bad", form).textContent = "";
  for (const [field, names, usual] of [
    ["agent", server.agents, server.defaultAgent],
    ["model", server.models, server.defaultModel],
  ]) {
    const others = names.filter((name) => name !== (usual ?? "default")).map((name) => new Option(name));
    form.elements[field].replaceChildren(new Option(usual ?? "default", ""), ...others);
  }
  $("#create").showModal();
}

async function createSession(event) {
  event.preventDefault();
  const given = [...new FormData(event.target)].filter(([, value]) => value);
  try {
    const { id } = await api("POST", "sessions", Object.fromEntries(given));
    $("#create").close();
    history.pushState(null, "", `#/${id}`);
    route();
    view.parts.draft.focus();
  } catch (error) {
    $("#create .bad").textContent = error.message;
  }
}

function showSignIn(complaint) {
  view?.close();
  [$("#app").hidden, $("#sign-in").hidden] = [true, false];
  $("#sign-in-error").textContent = complaint;
  $("#token").focus();
}

async function start() {
  if (!sessionStorage.getItem("token")) return showSignIn("");
  try {
    server = await get("server");
  } catch (error) {
    return error.status === 401 || showSignIn(error.message);
  }
  [$("#app").hidden, $("#sign-in").hidden, $("#token").value] = [false, true, ""];
  route();
  sidebar.refresh();
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (style.colorScheme = isDark ? "light" : "dark"));
}

const selectTab = (index) => () => view?.parts.tabs.children[index].click();
const SHORTCUTS = {
  j: () => sidebar.step(1),
  k: () => sidebar.step(-1),
  n: openCreate,
  i: () => view?.parts.draft.focus(),
  // It only moves the focus, so that no stray key approves a call.
  a: () => $(".request .primary")?.focus(),
  1: selectTab(0),
  2: selectTab(1),
  3: selectTab(2),
  "/": () => $("#filter").focus(),
  "?": () => $("#keys").showModal(),
};

addEventListener("keydown", (event) => {
  if ($("#app").hidden || $("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea")) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key in SHORTCUTS) {
    event.preventDefault();
    SHORTCUTS[event.key]();
  }
});
addEventListener("hashchange", route);
addEventListener("unauthorized", () => {
  sessionStorage.removeItem("token");
  showSignIn("The server does not accept that token.");
});
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token").value.trim());
  start();
};
$("#create form").onsubmit = createSession;
$("#create [value=cancel]").onclick = () => $("#create").close();
$("#new-session").onclick = openCreate;
$("#show-keys").onclick = SHORTCUTS["?"];
$("#theme").onclick = switchTheme;
$("#filter").oninput = () => sidebar.render();
setInterval(() => document.hidden || $("#app").hidden || sidebar.refresh(), 2000);

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
addIcons(document);
start();
