// Creating a session, or bringing one that exists up to date with the program.

import type { Api } from "./api.js";
import { ApiError } from "./errors.js";
import type { Budget, Definition, PastMessage, SessionInfo } from "./types.js";

export interface SessionOptions {
  /** Your own labels, which tools can read. They are set when the session is created, and must hold no secret. */
  attributes?: Record<string, string> | undefined;
  /** One of the server's named agents, whose tools the session gets. `default` has the shell and file tools. */
  agent?: string | undefined;
  /** One of the server's named models. */
  model?: string | undefined;
  /** What a new session and its sub-agents may spend in all. `setBudget` changes it later. */
  budget?: Budget | undefined;
  /** A conversation for a new session to begin with. That starts no work. */
  messages?: PastMessage[] | undefined;
}

export interface SessionSetup extends SessionOptions {
  definition?: Definition;
  /** Whether a session that exists is given this whole definition and agent. Otherwise only what is named changes. */
  replace?: boolean;
}

export async function setUpSession(api: Api, id: string, setup: SessionSetup): Promise<void> {
  const { agent, model, definition, replace } = setup;
  const path = { id };
  let info = await createSession(api, id, setup);
  if (replace && definition) {
    info = await api.request("put", "/v1/sessions/{id}/definition", { path, body: definition });
  }
  // A program that has stopped asking for an agent must not leave that agent's shell to its sessions.
  if ((replace || agent) && (info.agent ?? undefined) !== agent) {
    info = await api.request("put", "/v1/sessions/{id}/agent", { path, body: { agent: agent ?? null } });
  }
  if (!replace && typeof definition?.system === "string") await setSystem(api, info, definition.system);
  if (model && info.model !== model) {
    await api.request("put", "/v1/sessions/{id}/model", { path, body: { model } });
  }
}

/** Changes the system text, and leaves the session all of its tools. */
async function setSystem(api: Api, { id, queue, agent }: SessionInfo, system: string): Promise<void> {
  const path = { id };
  const definition = queue ? await api.request("get", "/v1/sessions/{id}/definition", { path }) : {};
  if (definition.system === system) return;
  // A session that gets its first definition keeps the server's tools only through an agent.
  if (!queue && !agent) await api.request("put", "/v1/sessions/{id}/agent", { path, body: { agent: "default" } });
  await api.request("put", "/v1/sessions/{id}/definition", { path, body: { ...definition, system } });
}

async function createSession(api: Api, id: string, setup: SessionSetup): Promise<SessionInfo> {
  const { attributes, agent, model, budget, messages, definition, replace } = setup;
  const body = { id, attributes, agent, model, budget, messages };
  try {
    return await api.request("post", "/v1/sessions", { body: { ...body, ...definition }, repeatable: true });
  } catch (error) {
    // A program that defines nothing sends an empty definition, to keep the server's tools from its sessions.
    // A token without `manage` may not send even that.
    const isEmpty = definition && !replace && definition.system === undefined;
    if (!(isEmpty && error instanceof ApiError && error.type === "forbidden")) throw error;
    return api.request("post", "/v1/sessions", { body, repeatable: true });
  }
}
