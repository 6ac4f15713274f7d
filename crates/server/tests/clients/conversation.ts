// Takes one prompt through an approval with the generated types. It compiles only if their unions narrow.

import assert from "node:assert/strict";
import createClient from "openapi-fetch";

import type { components, paths } from "./generated/api.js";

type Schemas = components["schemas"];

const [baseUrl, token] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
const params = { path: { id: "s1" } };

function describePart(part: Schemas["Part"]): string {
  if (part.type === "call" && part.state.status === "completed") return `${part.name}: ${part.state.output.text}`;
  return part.type === "text" ? part.text : part.type;
}

function describe(message: Schemas["Message"]): string[] {
  if (message.type === "user") return [message.prompt.text];
  return message.type === "assistant" ? message.parts.map(describePart) : [];
}

const [request] = (await api.GET("/v1/requests")).data?.items ?? [];
assert(request.kind === "approval");
assert.equal(request.tool, "bash");
await api.POST("/v1/requests/{id}", { params: { path: { id: request.id } }, body: { type: "allow" } });

const prompt = await api.GET("/v1/sessions/{id}/prompts/{prompt}", {
  params: { path: { id: "s1", prompt: "p1" }, query: { wait: 60 } },
});
assert.equal(prompt.data?.outcome?.status, "completed");

const messages = (await api.GET("/v1/sessions/{id}/messages", { params })).data?.items ?? [];
assert.deepEqual(messages.flatMap(describe), ["Greet", "bash: hi\n", "Done"]);

const events = (await api.GET("/v1/sessions/{id}/log", { params })).data?.items ?? [];
const finishes = events.flatMap((event) => (event.type === "session.next.step.ended.1" ? [event.data.finish] : []));
assert.deepEqual(finishes, ["tool-calls", "stop"]);

const missing = await api.GET("/v1/sessions/{id}", { params: { path: { id: "nobody" } } });
assert.equal(missing.error?.type, "not-found");
