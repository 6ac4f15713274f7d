// The changes to a session that take a form or a second thought.

const mayPrompt = (session) => session.writable && access.allows("prompt");
const mayControl = (session) => session.writable && access.allows("prompt", "manage");
const mayManage = (session) => session.writable && access.allows("manage");
const mayFork = (session) => mayManage(session) && !access.onlySession;
const mayCreate = () => access.allows("prompt", "manage");

/** A choice among the server's agents or models. Its value is empty for the default one. */
function choice(name, offered, usual, current) {
  const others = offered.filter((other) => other !== (usual ?? "default"));
  const options = others.map((other) => new Option(other, other, false, other === current));
  return el("select", { name }, new Option(usual ?? "default", ""), options);
}

const modelField = (current) => field("Model", choice("model", access.server.models, access.server.defaultModel, current));

function idField() {
  const placeholder = "Leave empty for a generated one";
  return field("Id", el("input", { name: "id", placeholder, autocomplete: "off", value: access.onlySession ?? "" }));
}

/** Shows a session that a dialog has made, ready for a prompt. */
function openNew(id) {
  closeDialogs();
  history.pushState(null, "", sessionAddress(id));
  route();
  view.focusComposer();
  sidebar.refresh();
}

function askToCreate() {
  const generated = newId("ses");
  const { agents, defaultAgent } = access.server;
  askFirst({
    title: "New session",
    fields: [idField(), field("Agent", choice("agent", agents, defaultAgent)), modelField()],
    verb: "Create",
    action: async ({ id, agent, model }) => {
      const body = { id: id.trim() || generated, agent: agent || undefined, model: model || undefined };
      // The server would answer with the session that has this id.
      if (body.id !== generated && (await getIfAny(sessionPath(body.id)))) {
        throw new Error(`The session ${body.id} exists; choose another id.`);
      }
      openNew((await change("POST", "sessions", body)).id);
    },
  });
}

function askToSwitchModel(session) {
  askFirst({
    title: "Switch the model",
    text: "It applies from the next step on.",
    fields: [modelField(session.model)],
    verb: "Switch",
    action: ({ model }) => change("PUT", `${sessionPath(session.id)}/model`, { model: model || null }).then(refreshAll),
  });
}

function askToSetBudget({ id, reason, usage, childUsage, tokenBudget, costBudgetMicros }) {
  const tokens = tokensOf(usage) + tokensOf(childUsage);
  const micros = (usage.costMicros ?? 0) + (childUsage?.costMicros ?? 0);
  const amount = (name, value, limits) => el("input", { type: "number", name, value: value ?? "", ...limits });
  // A budget that is no more than what has been spent would leave the session parked.
  const tokenLimits = reason?.type === "token-budget" ? { min: tokens + 1, required: true } : { min: 1 };
  const costLimits = reason?.type === "cost-budget" ? { min: (micros + 1) / 1e6, required: true, autofocus: true } : { min: 1e-6 };
  askFirst({
    title: "Set the budget",
    text: `It has spent ${counted(tokens, "token")}${micros > 0 ? ` and ${dollars(micros)}` : ""}. A budget that is left empty stays as it is.`,
    fields: [
      field("Tokens in all", amount("tokens", tokenBudget, tokenLimits)),
      field("US dollars in all", amount("cost", costBudgetMicros && costBudgetMicros / 1e6, { step: "any", ...costLimits })),
    ],
    verb: "Set",
    action: async ({ tokens, cost }) => {
      const body = { tokens: tokens ? Number(tokens) : undefined, costMicros: cost ? Math.round(cost * 1e6) : undefined };
      await change("PUT", `${sessionPath(id)}/budget`, body);
      refreshAll();
    },
  });
}

/** The message before this one, or 0 if it is the first. */
async function messageBefore(id, message) {
  const { items } = await get(`${sessionPath(id)}/messages`, { order: "desc", cursor: message.seq, limit: 1 });
  return items[0]?.seq ?? 0;
}

const quoted = ({ prompt }) => `“${prompt.text.slice(0, 80)}${prompt.text.length > 80 ? "…" : ""}”`;

/** Copies the whole conversation, or what came before the message `prompt`. */
function askToFork(source, prompt) {
  const generated = newId("ses");
  askFirst({
    title: "Fork the session",
    text: `A new session gets ${prompt ? `what came before ${quoted(prompt)}` : "the whole conversation"}. This one stays as it is.`,
    fields: [idField()],
    verb: "Fork",
    action: async ({ id }) => {
      const body = { id: id.trim() || generated, at: prompt && (await messageBefore(source, prompt)) };
      await change("POST", `${sessionPath(source)}/fork`, body).catch((error) => {
        // Only an earlier try, whose reply was lost, can have taken a generated id.
        if (body.id !== generated || error.status !== 409) throw error;
        return get(sessionPath(generated)).catch(() => Promise.reject(error));
      });
      openNew(body.id);
    },
  });
}

/** Drops the message `prompt` and all after it. `onDone` is called once that is done. */
function askToRevert(id, prompt, onDone) {
  askFirst({
    title: "Revert the session",
    text: `${quoted(prompt)} and everything after it leave the conversation for good. What its tools did is not undone.`,
    verb: "Revert",
    action: async () => {
      await change("POST", `${sessionPath(id)}/revert`, { to: await messageBefore(id, prompt) });
      onDone();
      refreshAll();
    },
  });
}

async function resume({ id }) {
  const { status, reason } = await change("POST", `${sessionPath(id)}/resume`);
  if (status === "parked") toast(`It is still parked. ${explain(reason)}`);
  refreshAll();
}
