// Signing in, and routing.

const REQUESTS_ADDRESS = "#requests";
const SIGN_IN_RETRY_DELAY = 2000;

const sidebar = new Sidebar();
/** What the main area shows, unless that is the welcome. */
let view = null;
/** Aborts at signing out. */
let signedIn = null;
let signInTimer;

function selectedId() {
  const written = location.hash.startsWith("#/") ? location.hash.slice(2) : "";
  try {
    return decodeURIComponent(written);
  } catch {
    // No id has a `%`, and the server will say so.
    return written;
  }
}

/** Fills the main area from a template. Returns its nodes that have a `data-part`, by that name. */
function showTemplate(selector) {
  const page = document.importNode($(selector).content, true);
  addIcons(page);
  const parts = Object.fromEntries([...page.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
  $("#main").replaceChildren(page);
  return parts;
}

function showWelcome() {
  const create = () => mayCreate() && button("button.primary", "New session", askToCreate);
  const first = ["Create one here, through the API, or with ", el("code", {}, "abide run"), " in the server’s directory."];
  const build = () =>
    sidebar.isEmpty
      ? blank("pulse", "No sessions yet", first, create())
      : blank("pulse", "Choose a session", "Those that need a person are at the top of the list.", create());
  sync($("#main"), [["welcome", sidebar.isEmpty, build]]);
}

function closeView() {
  view?.close();
  view = null;
  // A dialog is about the session that was open.
  closeDialogs();
  document.title = "Abide";
  Object.assign($("#main"), { className: "", textContent: "" });
}

function route() {
  if ($("#app").hidden) return;
  closeView();
  if (location.hash === REQUESTS_ADDRESS) view = new RequestsView();
  else if (selectedId()) view = new SessionView(selectedId());
  $("#app").classList.toggle("has-view", view !== null);
  sidebar.render();
}

function showSignIn(complaint) {
  closeView();
  signedIn?.abort();
  Outbox.stopAll();
  access.server = null;
  $("#app").hidden = true;
  $("#sign-in").hidden = false;
  $("#tenant").value = access.namedTenant ?? "";
  $("#sign-in-error").textContent = complaint;
  $("#token").focus();
}

function refuseToken(complaint) {
  sessionStorage.removeItem("token");
  showSignIn(complaint);
}

function showIdentity() {
  const { token } = access.server;
  const parts = [token?.subject, access.tenant && `tenant ${access.tenant}`, token?.scopes.join(", ")];
  const title = token ? `The token expires at ${moment(token.expiresAt)}` : "";
  Object.assign($("#identity"), { textContent: parts.filter(Boolean).join(" · "), title });
  $("#new-session").hidden = !mayCreate();
}

async function start() {
  clearTimeout(signInTimer);
  const { token } = access;
  if (!token) return showSignIn("");
  try {
    const server = await get("server");
    if (token !== access.token) return;
    access.server = server;
  } catch (error) {
    if (token !== access.token) return;
    if (error.isRefusal) return refuseToken(error.message);
    $("#sign-in").hidden = false;
    $("#sign-in-error").textContent = `${error.message} Trying again…`;
    signInTimer = setTimeout(start, SIGN_IN_RETRY_DELAY);
    return;
  }
  if (!access.allows("read")) return refuseToken("The inspector needs a token with the scope read.");
  signedIn?.abort();
  signedIn = new AbortController();
  $("#app").hidden = false;
  $("#sign-in").hidden = true;
  $("#token").value = "";
  showIdentity();
  sidebar.start(signedIn.signal);
  route();
}

function signIn(event) {
  event.preventDefault();
  const address = new URL(location);
  const tenant = $("#tenant").value.trim();
  if (tenant) address.searchParams.set("tenant", tenant);
  else address.searchParams.delete("tenant");
  history.replaceState(null, "", address);
  sessionStorage.setItem("token", $("#token").value.trim());
  start();
}

function signOut() {
  // The drafts go with the token.
  sessionStorage.clear();
  showSignIn("");
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem("theme", style.colorScheme);
}

addEventListener("hashchange", route);
addEventListener("unauthorized", () => {
  const hasExpired = access.server?.token?.expiresAt <= Date.now();
  refuseToken(hasExpired ? "The token has expired." : "The server does not accept that token.");
});
$("#sign-in form").onsubmit = signIn;
$("#sign-out").onclick = signOut;
$("#new-session").onclick = askToCreate;
$("#show-keys").onclick = SHORTCUTS["?"];
$("#theme").onclick = switchTheme;

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
addIcons(document);
start();
