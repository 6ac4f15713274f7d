// Numbers, times, and the text of people, models and tools.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const CALENDAR = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 6 });
const LONG_TEXT = 20_000;

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const dollars = (micros) => DOLLARS.format(micros / 1e6);
const capitalized = (word) => word.charAt(0).toUpperCase() + word.slice(1);

/** The time of day, with the date unless that is today. */
function moment(time) {
  const date = new Date(time);
  // An imported log can hold any number.
  if (Number.isNaN(+date)) return "?";
  return (date.toDateString() === new Date().toDateString() ? CLOCK : CALENDAR).format(date);
}

function clock(time) {
  const date = new Date(time);
  return el("time", { title: date.toLocaleString() }, Number.isNaN(+date) ? "?" : CLOCK.format(date));
}

/** A time to come, and how far off it is. */
function upcoming(time) {
  const minutes = Math.round((time - Date.now()) / 60_000);
  if (minutes < 1) return moment(time);
  if (minutes < 120) return `${moment(time)} (in ${minutes} min)`;
  const hours = Math.round(minutes / 60);
  return `${moment(time)} (in ${hours < 48 ? `${hours} h` : `${count(Math.round(hours / 24))} days`})`;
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
