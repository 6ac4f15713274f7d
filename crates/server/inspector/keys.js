// The keyboard. No shortcut changes a session, and words that are typed outside a field are no shortcuts.

/** After a letter that is no shortcut, keys count as typing until they pause for this long. */
const TYPING_PAUSE = 1500;

const selectTab = (index) => () => view?.details?.select(index);
const SHORTCUTS = {
  j: () => sidebar.step(1),
  k: () => sidebar.step(-1),
  n: () => mayCreate() && askToCreate(),
  r: () => location.assign(REQUESTS_ADDRESS),
  i: () => view?.focusComposer?.(),
  // The focus goes to the card and not to a button, so that no further key approves a call.
  a: () => $(".request:not(.closed)")?.focus(),
  1: selectTab(0),
  2: selectTab(1),
  3: selectTab(2),
  4: selectTab(3),
  5: selectTab(4),
  "/": () => $("#search").focus(),
  "?": () => $("#keys").showModal(),
};

let typingUntil = 0;

function onKey(event) {
  const { key, target } = event;
  if ($("#app").hidden || $("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = target.closest(".request");
  const isField = target.matches("input, textarea");
  if (key === "Escape") {
    typingUntil = 0;
    if (isField || card) target.blur();
  }
  if (isField || key.length > 1 || key === " ") return;
  // A space among the words would press the button that has the focus.
  if (card) return card.focus();
  if (target.matches(".steady")) target.blur();
  if (performance.now() < typingUntil || !Object.hasOwn(SHORTCUTS, key)) {
    typingUntil = performance.now() + TYPING_PAUSE;
  } else {
    event.preventDefault();
    SHORTCUTS[key]();
  }
}

addEventListener("keydown", onKey);
