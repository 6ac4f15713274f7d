// What a session runs with, and the ways to change that.

/** `current()` gives the session as it is now, since a row outlasts the changes that it does not show. */
function setupRows(current) {
  const session = current();
  const { model, agent, tokenBudget, costBudgetMicros, directory, queue, pool, parent, attributes = {} } = session;
  const budgets = [tokenBudget && counted(tokenBudget, "token"), costBudgetMicros && dollars(costBudgetMicros)];
  const row = (name, value, action) => {
    const build = () => el("div.setting", {}, el("b", {}, name), el("span", {}, value), action && button("button", ...action));
    return value && [name, `${value} ${Boolean(action)}`, build];
  };
  return [
    row("Model", model ?? "default", mayControl(session) && ["Switch…", () => askToSwitchModel(current())]),
    row("Budget", budgets.filter(Boolean).join(", ") || "none", mayManage(session) && ["Set…", () => askToSetBudget(current())]),
    row("Created", moment(session.timeCreated), mayFork(session) && ["Fork…", () => askToFork(session.id)]),
    row("Forked from", parent && sessionLink(parent.session)),
    row("Agent", agent),
    row("Tenant", session.tenant),
    row("Directory", directory),
    row("Queue", queue),
    row("Pool", pool),
    ...Object.entries(attributes).map(([key, value]) => row(`${key}:`, value || "–")),
  ];
}
