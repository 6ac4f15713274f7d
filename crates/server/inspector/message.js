// One message of the transcript.

const CALL_STATES = {
  pending: ["spin", "writing"],
  deferred: ["clock", "waiting"],
  running: ["spin", "running"],
  suspended: ["clock", "waiting"],
  completed: ["check", ""],
  failed: ["cross", "failed"],
};
const CALL_FAILURES = {
  "unknown-outcome": ["question", "outcome unknown"],
  denied: ["cross", "denied"],
  interrupted: ["stop", "interrupted"],
  timeout: ["clock", "timed out"],
};
const ASIDES = { system: "Context changed", summary: "Summary of earlier history" };
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** `streamed(part)` is what has arrived of a part that is not yet whole. `old` is the last rendering. */
function renderMessage(path, message, streamed, old) {
  switch (message.type) {
    case "assistant": {
      const node = old ?? el("article.message.assistant", {});
      sync(node, assistantRows(path, message, streamed));
      return node;
    }
    case "user": {
      const { text, images } = message.prompt;
      const body = clipped(text, (shown) => el("p", {}, shown));
      return el("article.message.user", {}, byline("You", message.time), body, pictures(path, images));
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

const byline = (name, time) => el("header", {}, el("b", {}, name), clock(time));

function assistantRows(path, message, streamed) {
  const rows = message.parts.map((part, index) => {
    const field = part.type === "call" ? "arguments" : "text";
    const text = part[field] || (message.finish ? "" : streamed(index));
    const signature = `${text.length} ${Boolean(part[field])} ${part.state?.status}`;
    if (part.type === "call") return [index, signature, (old) => renderCall(path, part, text, old)];
    if (!text) return null;
    if (part.type === "text") return [index, signature, () => prose(text)];
    return [index, signature, (old) => fold("aside", "Reasoning", () => prose(text), old)];
  });
  return [...rows, message.error && ["error", "", () => renderFailure(message.error)]];
}

function renderFailure({ type, message }) {
  const known = {
    restart: ["crash", "bolt", "The process ended here", "Another recovered the session from its log."],
    interrupted: ["neutral", "stop", "Interrupted", ""],
  };
  const [tone, symbol, title, text] = known[type] ?? ["bad", "cross", "The step failed", message];
  return el(`div.banner.${tone}`, {}, icon(symbol), el("p", {}, el("b", {}, title), " ", text));
}

function renderCall(path, { name, state }, written, old) {
  const input = parseArguments(written);
  const [symbol, label] = CALL_FAILURES[state.error?.type] ?? CALL_STATES[state.status] ?? ["dot", state.status];
  const summary = [icon(symbol), el("b", {}, name), el("code", {}, gist(input)), el("span.state", {}, label)];
  const result = state.output?.text ?? state.error?.message;
  const body = () => [argumentList(input), result && preformatted(result), pictures(path, state.output?.images)];
  const node = fold("call", summary, body, old);
  node.dataset.state = state.error?.type ?? state.status;
  return node;
}

/** A disclosure whose content is built when it is first opened. */
function fold(kind, summary, content, old) {
  const node = el(`details.${kind}`, { open: old?.open ?? false }, el("summary", {}, summary));
  const fill = () => node.open && node.children.length === 1 && node.append(el("div.content", {}, content()));
  node.ontoggle = fill;
  fill();
  return node;
}

function pictures(path, images = []) {
  const picture = ({ blob, mediaType }) => {
    const node = el("img", { alt: "An image of this message" });
    node.onload = node.onerror = () => URL.revokeObjectURL(node.src);
    fetchOk(`${path}/blobs/${blob}`, {})
      .then((response) => response.blob())
      .then((bytes) => (node.src = URL.createObjectURL(new Blob([bytes], { type: mediaType }))))
      .catch((error) => (node.alt = error.message));
    return node;
  };
  const shown = images.filter((image) => IMAGE_TYPES.includes(image.mediaType));
  return shown.length > 0 && el("div.pictures", {}, shown.map(picture));
}
