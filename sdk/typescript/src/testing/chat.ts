// The part of the Chat Completions protocol that a scripted model needs.

import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";

export interface ChatMessage {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  /** Text, unless the message has images. */
  content?: string | object[] | null;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

/** The body of a request to the model. */
export interface ChatRequest {
  model: string;
  messages: ChatMessage[];
  tools?: { function: { name: string; description?: string; parameters: Record<string, unknown> } }[];
  [field: string]: unknown;
}

/** What the model does: says a text, says and calls things, or fails with an HTTP status. */
export type Reply =
  | string
  | { text?: string | AsyncIterable<string>; calls?: { name: string; input?: unknown }[] }
  | { status: number; error: string };

export async function sendReply(response: ServerResponse, given: Reply): Promise<void> {
  const reply = typeof given === "string" ? { text: given } : given;
  if ("status" in reply) {
    response.writeHead(reply.status, { "content-type": "application/json" });
    response.end(JSON.stringify({ error: { message: reply.error } }));
    return;
  }
  const send = (delta: object, finish: string | null = null) => {
    const chunk = { id: "scripted", model: "scripted", choices: [{ index: 0, delta, finish_reason: finish }] };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  const { text = [], calls = [] } = reply;
  response.writeHead(200, { "content-type": "text/event-stream" });
  send({ role: "assistant" });
  for await (const content of typeof text === "string" ? [text] : text) {
    if (response.destroyed) return;
    send({ content });
  }
  calls.forEach(({ name, input = {} }, index) => {
    const call = {
      index,
      id: `call_${randomUUID()}`,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    };
    send({ tool_calls: [call] });
  });
  send({}, calls.length > 0 ? "tool_calls" : "stop");
  response.end("data: [DONE]\n\n");
}
