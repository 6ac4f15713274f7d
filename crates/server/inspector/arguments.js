// The arguments of a call.

/** Past this many changed lines, the search for the shortest diff would stall the page. */
const MAX_DIFF_EDITS = 1000;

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
function argumentList(tool, input) {
  const isEdit = tool === "edit" && typeof input.old === "string" && typeof input.new === "string";
  const shown = (value) => el("pre", {}, plain(typeof value === "string" ? value : JSON.stringify(value, null, 2)));
  const row = (name, node) => [el("dt", {}, plain(name)), el("dd", {}, node)];
  const listed = Object.entries(input).filter(([name]) => !isEdit || !["old", "new"].includes(name));
  const rows = listed.map(([name, value]) => row(name, shown(value)));
  return el("dl.arguments", {}, rows, isEdit && row("change", renderDiff(input.old, input.new)));
}

function renderDiff(before, after) {
  const whole = [
    { removed: true, value: before },
    { added: true, value: after },
  ];
  const changes = Diff.diffLines(before, after, { maxEditLength: MAX_DIFF_EDITS }) ?? whole;
  const lines = ({ added, removed, value }) => {
    const [tag, sign] = added ? ["ins", "+"] : removed ? ["del", "-"] : ["span", " "];
    const texts = plain(value).replace(/\r?\n$/, "").split(/\r?\n/);
    return texts.map((text) => el(tag, {}, `${sign} ${text}`));
  };
  return el("pre.diff", {}, changes.map(lines));
}
