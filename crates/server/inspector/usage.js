// What a session has spent, in tokens and in money.

/** An unknown cost is absent, and never 0. */
function costOf({ input, output, costMicros }) {
  if (typeof costMicros === "number") return dollars(costMicros);
  return input + output > 0 ? "unknown" : "–";
}

const tokensOf = (usage) => (usage ? usage.input + usage.output : 0);

function renderUsage({ usage, childUsage }, steps) {
  const figure = (label, value) => el("div", {}, el("dt", {}, label), el("dd", {}, value));
  const most = Math.max(0, ...steps.map(tokensOf));
  const bar = (step) => {
    const node = el(`i.${step.tone}`, { title: `${count(step.input)} in, ${count(step.output)} out` });
    node.style.height = `${(100 * tokensOf(step)) / most}%`;
    return node;
  };
  const notes = [
    most > 0 && "Tokens by step",
    usage.cacheRead > 0 && `${count(usage.cacheRead)} read from the cache`,
    usage.estimated > 0 && `${count(usage.estimated)} estimated`,
  ];
  return el(
    "div",
    {},
    el("dl", {}, figure("Tokens in", count(usage.input)), figure("Out", count(usage.output)), figure("Cost", costOf(usage))),
    most > 0 && el("div.bars", { ariaHidden: "true" }, steps.map(bar)),
    el("p", {}, notes.filter(Boolean).join(" · ")),
    childUsage && el("p", {}, `Finished sub-agents: ${counted(tokensOf(childUsage), "token")}, cost ${costOf(childUsage)}`),
  );
}
