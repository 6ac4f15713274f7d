// One message of the transcript.

const ASIDES = { system: "Context changed", summary: "Summary of earlier history" };

/**
 * `context` is what the session knows beyond the message: see `SessionView`. `streamed(part)` is what
 * has arrived of a part that is not yet whole, and `old` is the last rendering.
 */
function renderMessage(context, message, streamed, old) {
  switch (message.type) {
    case "assistant": {
      const node = old ?? el("article.message.assistant", {});
      sync(node, assistantRows(context, message, streamed));
      return node;
    }
    case "user": {
      const { id, prompt, time } = message;
      const author = id.startsWith("schedule:") ? "Schedule" : "Prompt";
      const header = el("header", {}, el("b", {}, author), context.promptActions(message), clock(time));
      return el("article.message.user", {}, header, promptText(prompt.text), attachments(context.path, prompt));
    }
    case "synthetic":
      return el("article.message.note", {}, el("span", {}, "Abide told the model"), el("q", {}, message.text));
    case "shell":
      return el("article.message", {}, fold("aside", `$ ${message.command}`, () => preformatted(message.output)));
    default: {
      const body = () => prose(message.text ?? JSON.stringify(message));
      return el("article.message", {}, fold("aside", ASIDES[message.type] ?? message.type, body));
    }
  }
}

const promptText = (text) => clipped(text, (shown) => el("p", {}, shown));

/** A prompt that has yet to enter the conversation. */
function renderWaitingPrompt(tone, state, text, ...actions) {
  const footer = actions.some(Boolean) && el("footer", {}, actions);
  return el(`article.message.unsent.${tone}`, {}, el("header", {}, el("b", {}, state)), promptText(text), footer);
}

function assistantRows(context, message, streamed) {
  const rows = message.parts.flatMap((part, index) => {
    const whole = part.type === "call" ? part.arguments : part.text;
    const text = whole || (message.finish ? "" : streamed(index));
    if (part.type === "call") return callRows(context, message, index, text);
    if (!text) return [];
    const build = part.type === "text" ? () => prose(text) : (old) => fold("aside", "Reasoning", () => prose(text), old);
    return [[index, `${text.length} ${Boolean(whole)}`, build]];
  });
  return [...rows, message.error && ["error", "", () => renderFailure(message.error)]];
}

function renderFailure({ type, message }) {
  const known = {
    restart: ["crash", "bolt", "The process ended here", "Another recovered the session from its log."],
    interrupted: ["neutral", "stop", "Interrupted", ""],
  };
  const [tone, symbol, title, text] = known[type] ?? ["bad", "cross", "The step failed", message];
  return banner(tone, symbol, [el("b", {}, title), " ", text]);
}
