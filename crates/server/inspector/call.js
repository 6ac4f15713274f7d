// One tool call of the transcript.

/** Each is `[tone, icon, label]`. */
const CALL_STATES = {
  pending: ["running", "spin", "writing"],
  deferred: ["waiting", "clock", "waiting"],
  running: ["running", "spin", "running"],
  suspended: ["waiting", "clock", "waiting"],
  completed: ["good", "check", ""],
  failed: ["bad", "cross", "failed"],
};
const CALL_FAILURES = {
  "unknown-outcome": ["crash", "question", "outcome unknown"],
  denied: ["bad", "cross", "denied"],
  interrupted: ["neutral", "stop", "interrupted"],
  timeout: ["bad", "clock", "timed out"],
};
const CUT_OFF = ["crash", "bolt", "cut off"];

/** How a call looks, in the transcript and on the timeline. */
function callLook({ status, error, output }, isCutOff) {
  if (isCutOff && ["pending", "running"].includes(status)) return CUT_OFF;
  if (output?.unsuccessful) {
    const notes = output.text.slice(-200).match(/(?<=^\[)(exit code|ended by signal) \d+(?=\]$)/gm);
    return ["bad", "cross", notes?.at(-1) ?? "unsuccessful"];
  }
  return CALL_FAILURES[error?.type] ?? CALL_STATES[status] ?? ["neutral", "dot", status];
}

/** The call, and a line on what it is doing. `written` is what has arrived of its arguments. */
function callRows(context, message, index, written) {
  const call = message.parts[index];
  const look = callLook(call.state, context.isCutOff(message));
  const isAtWork = look === CALL_STATES.running || call.state.on?.claimed;
  const isWaiting = call.state.status === "suspended";
  const note = [isWaiting && explainWait(call.state.on), isAtWork && context.progress(index)].filter(Boolean).join(" · ");
  const child = call.child ?? call.state.on?.session;
  const signature = `${written.length} ${Boolean(call.arguments)} ${call.state.status} ${look}`;
  const line = () => el("p.progress", {}, note && el("span", {}, plain(note)), child && sessionLink(child, "Open the sub-agent"));
  return [
    [index, signature, (old) => renderCall(context.path, call, written, look, old)],
    (note || child) && [`${index} note`, `${note} ${child}`, line],
  ];
}

function renderCall(path, { name, state }, written, [tone, symbol, label], old) {
  const input = parseArguments(written);
  const summary = [icon(symbol), el("b", {}, name), el("code", {}, gist(input)), el("span.state", {}, label)];
  const result = state.output?.text ?? state.error?.message;
  const body = () => [
    Object.assign(argumentList(name, input), { tabIndex: 0 }),
    result && renderOutput(path, result),
    attachments(path, state.output),
  ];
  return fold(`call.${tone}`, summary, body, old);
}
