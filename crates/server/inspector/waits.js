// What a session or a call waits for, and when that ends, in words.

/** Why a session is not making progress. `when` spells a time to come. */
function explain(reason, when = upcoming) {
  switch (reason.type) {
    case "retry":
      return `It will try again at ${when(reason.at)}, after: ${reason.error.message}`;
    case "context-unavailable":
      return `It will read its context again at ${when(reason.at)}, after: ${reason.message}`;
    case "sleep":
      return `It sleeps until ${when(reason.until)}. A steering prompt wakes it.`;
    case "delayed":
      return `A prompt waits until ${when(reason.at)}.`;
    case "callback":
      return `A call waits for its callback, and fails at ${when(reason.deadline)}.`;
    case "no-worker":
      return `No worker has taken a call of ${reason.tool} from the queue ${reason.queue}.`;
    case "worker":
      return `A worker has a call of ${reason.tool}.`;
    case "child":
      return `It waits for a sub-agent${reason.message ? `: ${reason.message}` : "."}`;
    case "crash-loop":
      return reason.attempts > 0
        ? `Its process died, and again after each try to recover (${reason.attempts}). It does nothing until it is resumed.`
        : "Its process died. It does nothing until it is resumed.";
    case "queued":
      return "No runtime has taken it yet. It needs one of its pool with a free run slot.";
    case "isolated":
      return "It was running at several crashes, and waits for its turn to take a step alone.";
    case "token-budget":
      return `Its budget of ${count(reason.budget)} tokens is spent.`;
    case "cost-budget":
      return `Its budget of ${dollars(reason.micros)} is spent.`;
    case "unpriced-model":
      return `It has a budget of money, and ${reason.model} has no known price.`;
    default:
      return reason.message ? capitalized(reason.message) : reason.type;
  }
}

/** A reason in a word or two, for a list. */
const reasonLabel = (reason) => (reason.type === "child" ? "sub-agent" : reason.type.replaceAll("-", " "));

/** What a suspended call waits for. */
function explainWait(on) {
  const limit = on.deadline ? `, until ${upcoming(on.deadline)}` : "";
  switch (on.type) {
    case "time":
      return `Sleeps until ${upcoming(on.until)}`;
    case "callback":
      return `Waits for a callback with the key ${on.key}${limit}`;
    case "worker":
      return `${on.claimed ? "A worker has it" : `Waits for a worker on the queue ${on.queue}`}${limit}`;
    case "child":
      return "Waits for its sub-agent";
    default:
      return `Waits for: ${on.type}`;
  }
}

/** Whether no process is running the session, whatever its log says is in flight. */
const isAbandoned = ({ reason }) => ["crash-loop", "queued", "isolated", "unrunnable"].includes(reason?.type);
