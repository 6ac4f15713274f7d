// Buttons that change a session. The page moves by itself, as when another tab answers a request, so
// such a button takes a click only once it has been in its place for long enough to have been aimed at.

const STEADY_TIME = 1000;
const PLACE_CHECK_INTERVAL = 100;

/** For each such button, where it was last seen and since when. */
const places = new WeakMap();

function steadyButton(name, label, action) {
  const node = button(`${name}.steady`, label, action);
  node.ariaDisabled = "true";
  // With the focus on it, a space that is typed later would press it. The Tab key still reaches it.
  node.onmousedown = (event) => event.preventDefault();
  return node;
}

function placeOf(node) {
  const { x, y, width } = node.getBoundingClientRect();
  const { scrollTop = 0, scrollHeight = 0 } = node.closest(".scroll") ?? {};
  return { x, y, width, scrollHeight, inList: y + scrollTop };
}

function hasMoved(before, now) {
  const differs = (name) => Math.abs(before[name] - now[name]) > 2;
  // Scrolling is the reader's own doing, unless the list has changed with it.
  return differs("x") || differs("width") || (differs("y") && (differs("inList") || differs("scrollHeight")));
}

/** Notes where the button is now, and returns whether it has been there for long enough. */
function checkPlace(node) {
  const before = places.get(node);
  const place = placeOf(node);
  const isNew = !before || hasMoved(before, place) || !node.checkVisibility({ visibilityProperty: true });
  place.since = isNew ? performance.now() : before.since;
  places.set(node, place);
  const isSteady = performance.now() - place.since >= STEADY_TIME;
  node.ariaDisabled = isSteady ? null : "true";
  return isSteady;
}

function screenClick(event) {
  const node = event.target.closest(".steady, dialog button");
  // A key press has no count of clicks, and goes to the button that has the focus wherever that is.
  if (!node || event.detail === 0) return;
  const isRepeat = event.detail > 1;
  if (!isRepeat && (!node.matches(".steady") || checkPlace(node))) return;
  event.preventDefault();
  event.stopPropagation();
  if (!isRepeat) toast("That button had just moved under the pointer, so nothing was done.");
}

addEventListener("click", screenClick, { capture: true });
setInterval(() => document.querySelectorAll(".steady").forEach(checkPlace), PLACE_CHECK_INTERVAL);
