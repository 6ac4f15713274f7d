// What a stretch of the log looks like as a timeline.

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
  parked: ({ reason }) => ["parked", "stop", "Parked", explain(reason, moment)],
  unparked: () => ["neutral", "play", "Resumed"],
  detached: () => ["neutral", "dot", "Copied here"],
  "agent.switched": ({ agent }) => ["neutral", "dot", "Agent switched", agent ?? "default"],
  "model.switched": ({ model }) => ["neutral", "dot", "Model switched", model ?? "default"],
  "model.skipped": ({ next, error }) => ["waiting", "redo", "Fell back", `to ${next}, after: ${error.message}`],
  configured: () => ["neutral", "dot", "Set-up changed"],
  "schedule.set": ({ schedule }) => ["neutral", "clock", "Schedule set", schedule.name],
  "schedule.fired": ({ name }) => ["accent", "clock", "Schedule fired", name],
  "schedule.removed": ({ name }) => ["neutral", "cross", "Schedule removed", name],
  "context.unavailable": ({ message }) => ["waiting", "clock", "Context unavailable", message],
  "compaction.ended": () => ["neutral", "dot", "History summarized"],
  "compaction.failed": ({ error }) => ["bad", "cross", "Compaction failed", error.message],
  "files.restored": ({ left = [] }) => ["neutral", "back", "Files restored", left.length > 0 && `all but ${left.length}`],
  "revert.committed": ({ to }) => ["neutral", "back", "Reverted", `to message ${to}`],
};

/** The events that only the process which runs a session writes. People can add others after it has died. */
const SIGNS_OF_LIFE = /^(prompted|retried|(step|text|reasoning|block|tool|file|context|recovery)\.|compaction\.started)/;

/** Folds events into entries. A step or a call is one entry, which later events complete. */
class Timeline {
  entries = [];
  #event = null;
  #step = null;
  /** The calls of the step, by part. */
  #calls = [];
  #lastSignOfLife = null;
  /** Why the last run has ended, if the timeline already says so: "crash" or "hand-over". */
  #ending = null;

  /** `isCutOff` says that nothing is running what the last events leave open. */
  constructor(events, isCutOff) {
    for (const event of events) {
      this.#event = event;
      const name = eventName(event);
      if (name.startsWith("step.")) this.#onStep(name, event);
      else if (/^(tool|child)\./.test(name)) this.#onCall(name, event);
      else this.#onRecovery(name, event);
      if (Object.hasOwn(MILESTONES, name)) this.#add(...MILESTONES[name](event.data));
      if (SIGNS_OF_LIFE.test(name) && !event.data.by) this.#lastSignOfLife = event.time;
    }
    if (isCutOff) this.#cutOff();
  }

  #add(tone, symbol, title, detail, more) {
    const { seq, time } = this.#event;
    this.entries.push({ key: `${seq} ${title}`, time, tone, symbol, title, detail, ...more });
    return this.entries.at(-1);
  }

  #onStep(name, { time, data }) {
    if (name === "step.started") {
      this.#step = this.#add("running", "dot", "Step", "", { input: 0, output: 0, micros: 0 });
      this.#calls = [];
      return;
    }
    const step = this.#step;
    if (!step) return;
    step.input += data.usage?.input ?? 0;
    step.output += data.usage?.output ?? 0;
    step.micros += data.usage?.costMicros ?? 0;
    const spent = [`${count(step.input)} in`, `${count(step.output)} out`, step.micros > 0 && dollars(step.micros)];
    const figures = step.input + step.output > 0 ? spent.filter(Boolean).join(" · ") : "";
    step.detail = data.error?.type === "restart" ? "cut off" : (data.error?.message ?? figures);
    step.tone = name === "step.failed" ? "bad" : "neutral";
    if (name === "step.ended") step.took = time - step.time;
  }

  #onCall(name, { time, data }) {
    if (name === "tool.input.started") this.#calls[data.part] = this.#add("running", "spin", data.name, "", { isCall: true });
    const call = this.#calls[data.part];
    if (!call) return;
    const show = (state) => {
      [call.tone, call.symbol] = callLook(state, false);
    };
    if (name === "tool.input.ended") {
      call.detail = gist(parseArguments(data.arguments));
    } else if (["tool.called", "tool.started", "tool.retried"].includes(name)) {
      show({ status: data.deferred ? "deferred" : "running" });
      call.time = time;
    } else if (["tool.suspended", "tool.offered", "tool.escalated", "child.requested"].includes(name)) {
      show({ status: "suspended" });
    } else if (name === "tool.success") {
      show({ status: "completed", output: data.output });
      call.took = time - call.time;
    } else if (name === "tool.failed") {
      show({ status: "failed", error: data.error });
    }
  }

  #onRecovery(name, { data }) {
    if (name === "run.suspended") {
      this.#ending = "hand-over";
    } else if (name === "parked" && data.reason.type === "crash-loop") {
      this.#addCrash();
    } else if (name === "recovery.planned") {
      this.#addCrash();
      const notes = [data.attempt > 0 && this.#ending === "crash" && `attempt ${data.attempt}`, data.rerun && `${data.rerun.length} to run again`];
      this.#add("good", "redo", "Recovered", notes.filter(Boolean).join(" · "));
      this.#ending = null;
    } else if (name === "turn.ended") {
      this.#ending = null;
    }
  }

  /** The log cannot know when the process died, only when it last wrote. */
  #addCrash() {
    if (this.#ending) return;
    this.#ending = "crash";
    this.#add("crash", "bolt", "Crash", "last sign of life", { time: this.#lastSignOfLife ?? NaN });
  }

  #cutOff() {
    for (const call of this.#calls.filter(({ symbol }) => symbol === "spin")) [call.tone, call.symbol] = CUT_OFF;
    if (this.#step?.tone === "running") Object.assign(this.#step, { tone: "bad", detail: "cut off" });
  }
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
