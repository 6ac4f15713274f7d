// Numbers, times, and the text of people, models and tools.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const LONG_TEXT = 20_000;

const count = (number) => (number < 10_000 ? number.toLocaleString("en") : COMPACT.format(number));
const capitalized = (word) => word.charAt(0).toUpperCase() + word.slice(1);

function clock(time) {
  const date = new Date(time);
  // An imported log can hold any number.
  return el("time", { title: date.toLocaleString() }, Number.isNaN(+date) ? "?" : CLOCK.format(date));
}

function duration(millis) {
  if (millis < 1000) return `${Math.max(millis, 0)} ms`;
  if (millis < 60_000) return `${(millis / 1000).toFixed(1)} s`;
  return millis < 3_600_000 ? `${Math.round(millis / 60_000)} min` : `${(millis / 3_600_000).toFixed(1)} h`;
}

function age(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

/** Spells out the characters that could make a command look like another. */
function plain(text) {
  const spell = (character) => `‹U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`;
  return text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

/** `render(text)`, cut short if it is long enough to stall the page. */
function clipped(text, render) {
  if (text.length <= LONG_TEXT) return render(text);
  const node = el("div", {}, render(text.slice(0, LONG_TEXT)));
  const showAll = () => node.replaceChildren(render(text));
  node.append(button("button", `Show all ${count(text.length)} characters`, showAll));
  return node;
}

const preformatted = (text) => clipped(text, (shown) => el("pre", {}, plain(shown)));

/** Code, bold and headings of Markdown. A link or an image could send data away, so they stay text. */
function prose(text) {
  const inline = (paragraph) =>
    paragraph.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+$)/m).map((piece, index) => {
      if (index % 2 === 0) return piece;
      if (piece.startsWith("`")) return el("code", {}, piece.slice(1, -1));
      return el("strong", {}, piece.startsWith("#") ? piece.replace(/^#+ /, "") : piece.slice(2, -2));
    });
  const block = (source, index) => {
    if (index % 2) return el("pre", {}, source.replace(/^\r?\n|\r?\n$/g, ""));
    return source.trim() && el("p", {}, inline(source.trim()));
  };
  return clipped(text, (shown) => el("div.prose", {}, shown.split(/^ *```.*$/m).map(block)));
}

/** A call's arguments as an object, or as they were written if they are none. */
function parseArguments(text) {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : { arguments: text };
  } catch {
    return text ? { arguments: text } : {};
  }
}

/** The argument that best says what a call does. */
function gist(input) {
  const candidates = [input.command, input.pattern, input.path, ...Object.values(input)];
  return plain(candidates.find((value) => typeof value === "string")?.slice(0, 200) ?? "");
}

/** Every argument, whole: a person may be about to approve them. */
function argumentList(input) {
  const shown = (value) => plain(typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const row = ([name, value]) => [el("dt", {}, plain(name)), el("dd", {}, el("pre", {}, shown(value)))];
  return el("dl.arguments", {}, Object.entries(input).flatMap(row));
}
