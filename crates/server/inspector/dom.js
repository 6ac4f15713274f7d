// Building the page. Strings only ever become text nodes, and the page's policy forbids the rest.

const $ = (selector, root = document) => root.querySelector(selector);

/** An element, from a name such as "span.a.b", its properties and its children. */
function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const signatures = new WeakMap();

/**
 * Makes `parent`'s children match `rows`, each a `[key, signature, build]`. A node is built again
 * only if its signature has changed, so focus, selection and typed text survive.
 */
function sync(parent, rows) {
  const old = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  const nodes = rows.filter(Boolean).map(([key, signature, build]) => {
    const kept = old.get(String(key));
    if (kept && signatures.get(kept) === signature) return kept;
    const node = build(kept);
    node.dataset.key = key;
    signatures.set(node, signature);
    return node;
  });
  const wanted = new Set(nodes);
  for (const node of [...parent.children]) if (!wanted.has(node)) node.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

const isAtEnd = (scroller) => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;

const ICONS = {
  back: "M15 5l-7 7 7 7",
  bolt: "M13 3L5 14h6l-1 7 8-11h-6z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clock: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7.5V12l3 2",
  cross: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  dot: "M12 9.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5z",
  down: "M12 5v14M6 13l6 6 6-6",
  keys: "M4 6h16a1 1 0 011 1v10a1 1 0 01-1 1H4a1 1 0 01-1-1V7a1 1 0 011-1zM7 10h.01M12 10h.01M17 10h.01M8 14.5h8",
  leave: "M10 5H6a1 1 0 00-1 1v12a1 1 0 001 1h4M15 8l4 4-4 4M19 12H10",
  panel: "M5 5h14a1 1 0 011 1v12a1 1 0 01-1 1H5a1 1 0 01-1-1V6a1 1 0 011-1zM14.5 5v14",
  play: "M8 5.5v13l10.5-6.5z",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 13h4.5l3-7 3.5 12 2.5-5H21",
  question: "M8.5 9a3.5 3.5 0 115.2 3.1c-1.1.6-1.7 1.3-1.7 2.4M12 18.5v.01",
  redo: "M20 12a8 8 0 11-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  shield: "M12 3l7.5 3v5.5c0 4.5-3 7.8-7.5 9.5-4.5-1.7-7.5-5-7.5-9.5V6z",
  speech: "M5 5h14a1 1 0 011 1v9a1 1 0 01-1 1h-8l-4.5 4v-4H5a1 1 0 01-1-1V6a1 1 0 011-1z",
  spin: "M12 4a8 8 0 108 8",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 019.5 4 8.5 8.5 0 1020 14.5z",
  tree: "M7 4v8a4 4 0 004 4h7M14.5 12.5L18 16l-3.5 3.5",
  up: "M12 19V5M6 11l6-6 6 6",
};

function icon(name) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path] = [create("svg"), create("path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

function addIcons(root) {
  for (const node of root.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
}

/** What stands in for content that is not there. */
function blank(symbol, title, text, ...actions) {
  return el("div.blank", {}, el("span.symbol", {}, icon(symbol)), el("h2", {}, title), el("p", {}, text), actions);
}

function banner(tone, symbol, text, ...actions) {
  return el(`div.banner.${tone}`, {}, icon(symbol), el("p", {}, text), actions);
}

/** Leaves a node alone if it has this text, so that a selection stays and nothing is read out again. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const sessionAddress = (id) => `#/${encodeURIComponent(id)}`;
const sessionLink = (id, label = id) => el("a.reference", { href: sessionAddress(id) }, label);

let toastTimer;

function toast(text) {
  Object.assign($("#toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 8000);
}

const showError = (error) => toast(error.message);

/** A button that runs its action once at a time, and reports the action's failure. */
function button(name, label, action) {
  const node = el(name, { type: "button" }, label);
  node.onclick = async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    await Promise.resolve().then(action).catch(showError);
    node.ariaBusy = null;
  };
  return node;
}

/** A disclosure whose content is built when it is first opened. `old` is its last rendering. */
function fold(kind, summary, content, old) {
  const node = el(`details.${kind}`, { open: old?.open ?? false }, el("summary", {}, summary));
  const fill = () => node.open && node.children.length === 1 && node.append(el("div.content", {}, content()));
  node.ontoggle = fill;
  fill();
  return node;
}
