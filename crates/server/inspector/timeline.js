// What a stretch of the log looks like as a timeline, and as token use.

/** Such as "step.started" for "session.next.step.started.1". */
const eventName = (event) => event.type.replace(/^session\.next\.|\.\d+$/g, "");

const VERDICTS = { completed: ["good", "check"], failed: ["bad", "cross"] };
const ANSWERS = { allow: "Approved", "allow-session": "Approved for the session", deny: "Denied", text: "Answered" };

/** The events that stand alone, each as `[tone, icon, title, detail]`. */
const MILESTONES = {
  created: () => ["neutral", "plus", "Session created"],
  "prompt.admitted": ({ prompt }) => ["accent", "speech", "Prompt admitted", prompt.text.slice(0, 200)],
  "prompt.cancelled": ({ id }) => ["neutral", "cross", "Prompt cancelled", id],
  "interrupt.requested": () => ["neutral", "stop", "Interrupted"],
  "turn.ended": ({ verdict: { status, error } }) => [
    ...(VERDICTS[status] ?? ["neutral", "stop"]),
    `Turn ${status}`,
    error?.message,
  ],
  retried: ({ attempt, error }) => ["waiting", "redo", `Retry ${attempt}`, error.message.replace(/^http\S+ answered /, "")],
  "retry.admitted": () => ["accent", "redo", "Turn tried again"],
  "tool.retried": ({ cause }) => ["waiting", "redo", "Call run again", cause],
  "permission.requested": () => ["waiting", "shield", "Approval requested"],
  "question.asked": ({ question }) => ["waiting", "question", "Question asked", question.text],
  "request.answered": ({ answer, by }) => ["accent", "shield", ANSWERS[answer.type] ?? answer.type, `by ${by}`],
  "request.expired": () => ["neutral", "clock", "Request expired"],
  "run.suspended": () => ["neutral", "stop", "Handed over at shutdown"],
  "recovery.quarantined": ({ error }) => ["bad", "cross", "Continuation dropped", error],
  parked: ({ reason }) => ["parked", "stop", "Parked", explain(reason)],
  unparked: () => ["neutral", "play", "Resumed"],
  detached: () => ["neutral", "dot", "Copied here"],
  "agent.switched": ({ agent }) => ["neutral", "dot", "Agent switched", agent ?? "default"],
  "model.switched": ({ model }) => ["neutral", "dot", "Model switched", model ?? "default"],
  "context.unavailable": ({ message }) => ["waiting", "clock", "Context unavailable", message],
  "compaction.ended": () => ["neutral", "dot", "History summarized"],
  "compaction.failed": ({ error }) => ["bad", "cross", "Compaction failed", error.message],
  "revert.committed": ({ to }) => ["neutral", "back", "Reverted", `to message ${to}`],
};

/** Why a session is not making progress. */
function explain(reason) {
  switch (reason.type) {
    case "retry":
      return `It will try again at ${clock(reason.at).textContent}, after: ${reason.error.message}`;
    case "sleep":
      return `It sleeps until ${new Date(reason.until).toLocaleString()}.`;
    case "delayed":
      return `A prompt waits for ${new Date(reason.at).toLocaleString()}.`;
    case "callback":
      return `A call waits for its result until ${new Date(reason.deadline).toLocaleString()}.`;
    case "no-worker":
      return `No worker has taken a call of ${reason.tool} from the queue ${reason.queue}.`;
    case "worker":
      return `A worker has a call of ${reason.tool}.`;
    case "child":
      return `It waits for the sub-agent ${reason.session}${reason.message ? `: ${reason.message}` : "."}`;
    case "crash-loop":
      return `Its process died, and ${reason.attempts} recoveries made no progress.`;
    case "queued":
      return "It waits for a free run slot.";
    case "isolated":
      return "It was running at several crashes, and waits for its turn to take a step alone.";
    case "token-budget":
      return `Its budget of ${count(reason.budget)} tokens is spent.`;
    default:
      return reason.message ? capitalized(reason.message) : reason.type;
  }
}

/** Folds events into entries. A step or a call is one entry, which later events complete. */
function timelineOf(events) {
  const entries = [];
  let [step, calls, suspended] = [null, [], false];
  for (const [index, event] of events.entries()) {
    const { seq, time, data } = event;
    const add = (tone, symbol, title, detail, more) => {
      entries.push({ key: `${seq} ${title}`, time, tone, symbol, title, detail, ...more });
      return entries.at(-1);
    };
    const call = calls[data.part] ?? {};
    const name = eventName(event);
    if (name === "step.started") {
      [step, calls] = [add("running", "dot", "Step", "", { input: 0, output: 0 }), []];
    } else if (step && ["step.paused", "step.ended", "step.failed"].includes(name)) {
      step.input += data.usage?.input ?? 0;
      step.output += data.usage?.output ?? 0;
      const tokens = step.input + step.output > 0 ? `${count(step.input)} in · ${count(step.output)} out` : "";
      step.detail = data.error?.type === "restart" ? "cut off" : (data.error?.message ?? tokens);
      if (name === "step.ended") Object.assign(step, { tone: "neutral", took: time - step.time });
      else step.tone = { "step.failed": "bad", "step.paused": "neutral" }[name];
    } else if (name === "tool.input.started") {
      calls[data.part] = add("running", "spin", data.name, "", { isCall: true });
    } else if (name === "tool.input.ended") {
      call.detail = gist(parseArguments(data.arguments));
    } else if (name === "tool.called" || name === "tool.started") {
      Object.assign(call, data.deferred ? { tone: "waiting", symbol: "clock" } : { tone: "running", symbol: "spin", time });
    } else if (name === "tool.suspended" || name === "child.requested") {
      Object.assign(call, { tone: "waiting", symbol: "clock" });
    } else if (name === "tool.success") {
      Object.assign(call, { tone: "good", symbol: "check", took: time - call.time });
    } else if (name === "tool.failed") {
      const unknown = data.error.type === "unknown-outcome";
      Object.assign(call, unknown ? { tone: "crash", symbol: "question" } : { tone: "bad", symbol: "cross" });
    } else if (name === "recovery.planned") {
      // The log cannot know when the process died, only when it last wrote.
      if (!suspended) add("crash", "bolt", "Crash", "the process died", { time: events[index - 1]?.time ?? time });
      const notes = [!suspended && `attempt ${data.attempt}`, data.rerun && `${data.rerun.length} to run again`];
      add("good", "redo", "Recovered", notes.filter(Boolean).join(" · "));
      suspended = false;
    } else if (name in MILESTONES) {
      suspended ||= name === "run.suspended";
      add(...MILESTONES[name](data));
    }
  }
  return entries;
}

function renderEntry({ time, tone, symbol, title, detail, took, isCall }) {
  return el(
    `div.entry.${tone}${isCall ? ".nested" : ""}`,
    {},
    el("span.mark", {}, icon(symbol)),
    el("div", {}, el("b", {}, title), detail && el("span.detail", { title: detail }, detail)),
    isCall ? took !== undefined && el("time", {}, duration(took)) : clock(time),
  );
}

function renderUsage({ usage, tokenBudget }, steps) {
  const figure = (label, value) => el("div", {}, el("dt", {}, label), el("dd", {}, value));
  const cached = usage.input > 0 ? `${Math.round((100 * (usage.cacheRead ?? 0)) / usage.input)}%` : "–";
  const most = Math.max(0, ...steps.map((step) => step.input + step.output));
  const bar = ({ input, output, tone }) => {
    const node = el(`i.${tone}`, { title: `${count(input)} in, ${count(output)} out` });
    node.style.height = `${(100 * (input + output)) / most}%`;
    return node;
  };
  const budget = tokenBudget ? ` · budget ${count(tokenBudget)}` : "";
  return el(
    "div",
    {},
    el("dl", {}, figure("Tokens in", count(usage.input)), figure("Out", count(usage.output)), figure("Cached", cached)),
    most > 0 && el("div.bars", { ariaHidden: "true" }, steps.map(bar)),
    most > 0 && el("p", {}, `Tokens by step${budget}`),
  );
}
