// What holds a session up, and the way on from there.

/** Rows for `sync`. `hasHeldInput` says that the inbox has prompts which wait for a resume. */
function noticeRows(session, hasHeldInput) {
  const row = (key, tone, symbol, text, ...actions) => {
    const offered = actions.filter(Boolean);
    const build = () => banner(tone, symbol, text, offered.map(([label, action]) => steadyButton("button", label, action)));
    // The actions hold the session as it was, so they are built again when it has changed.
    return [key, `${text} ${offered.map(([label]) => label)} ${session.head}`, build];
  };
  const { id, status, reason, error, revert, wakesAt, caller, writable } = session;
  const act = (method, route, body) => () => change(method, `${sessionPath(id)}/${route}`, body).then(refreshAll);
  const waitsForPerson = ["approval", "question"].includes(reason?.type);
  const isAtRest = status === "idle" || status === "failed";
  return [
    reason && !waitsForPerson && row("reason", status === "parked" ? "parked" : "waiting", "clock", reasonText(session), ...remedies(session)),
    error && row("error", "bad", "cross", `The last prompt failed: ${error.message}`,
      mayPrompt(session) && ["Retry", act("POST", "retry", { id: newId("page") })]),
    hasHeldInput && isAtRest && row("held", "neutral", "stop", "Prompts are on hold.",
      mayControl(session) && ["Resume", () => resume(session)]),
    !reason && wakesAt && isAtRest && row("timer", "neutral", "clock", `It next goes on by itself at ${upcoming(wakesAt)}.`),
    revert !== null && row("revert", "waiting", "back", "A revert is staged. No prompt is admitted until it is done or dropped.",
      mayControl(session) && ["Drop it", act("DELETE", "revert")]),
    caller && ["caller", "", () => banner("neutral", "tree", ["This is a sub-agent of ", sessionLink(caller.session), "."])],
    !caller && !writable && row("rights", "neutral", "shield", "Read-only: this session was set up with rights that this server does not give."),
  ];
}

/** Some reasons have no time of their own, though a deadline of the session ends them. */
function reasonText({ reason, wakesAt }) {
  const hasDeadline = wakesAt && ["no-worker", "worker"].includes(reason.type);
  return `${explain(reason)}${hasDeadline ? ` Its next deadline is ${upcoming(wakesAt)}.` : ""}`;
}

/** What can end the wait, each as `[label, action]`. A resume does nothing for a spent budget. */
function remedies(session) {
  const resumeAs = (label) => mayControl(session) && [label, () => resume(session)];
  const switchModel = mayControl(session) && ["Switch the model…", () => askToSwitchModel(session)];
  switch (session.reason.type) {
    case "token-budget":
    case "cost-budget":
      return [mayManage(session) && ["Raise the budget…", () => askToSetBudget(session)]];
    case "unpriced-model":
      return [switchModel, resumeAs("Resume")];
    case "retry":
      return [switchModel, resumeAs("Try now")];
    case "child":
      return [["Open it", () => location.assign(sessionAddress(session.reason.session))], session.reason.message && resumeAs("Resume")];
    default:
      return [session.status === "parked" && resumeAs("Resume")];
  }
}
