import { once } from "node:events";
import { type IncomingMessage, type ServerResponse, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

import { messageOf } from "../client/errors.js";
import { type ChatRequest, type Reply, sendReply } from "./chat.js";

const MAX_RECORDED = 1_000;

type Responder = (request: ChatRequest) => Reply | Promise<Reply>;

/**
 * One function for all requests, or a list. A conversation in which the model has spoken N times gets
 * entry N, so each session follows the list from its start, and keeps its place across a restart.
 */
export type Script = Responder | readonly (Reply | Responder)[];

/** A Chat Completions server on loopback that follows a script. */
export class ScriptedModel implements AsyncDisposable {
  /** The last 1,000 requests that it got, oldest first. */
  readonly requests: ChatRequest[] = [];
  readonly #script: Script;
  readonly #server = createServer((request, response) => void this.#respond(request, response));
  #port = 0;

  private constructor(script: Script) {
    this.#script = script;
  }

  /** `port` is any free one by default. Fix it for `abide serve`, whose sessions remember the URL. */
  static async start(script: Script, { port = 0 }: { port?: number | undefined } = {}): Promise<ScriptedModel> {
    const model = new ScriptedModel(script);
    await once(model.#server.listen(port, "127.0.0.1"), "listening");
    model.#port = (model.#server.address() as AddressInfo).port;
    return model;
  }

  /** The options that make a `Runtime` use this model. */
  get options(): { model: string; baseUrl: string } {
    return { model: "openai-chat/scripted", baseUrl: `http://127.0.0.1:${this.#port}/v1` };
  }

  async close(): Promise<void> {
    if (!this.#server.listening) return;
    const closed = once(this.#server.close(), "close");
    this.#server.closeAllConnections();
    await closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #respond(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const request = (await json(incoming)) as ChatRequest;
      if (this.requests.push(request) > MAX_RECORDED) this.requests.shift();
      await sendReply(response, await this.#replyTo(request));
    } catch (error) {
      // Abide does not retry a 400, so the prompt fails at once with this message.
      const failure = { status: 400, error: `the script failed: ${messageOf(error)}` };
      if (response.headersSent)
        response.end(`data: ${JSON.stringify({ error: { code: 400, message: failure.error } })}\n\n`);
      else await sendReply(response, failure);
    }
  }

  #replyTo(request: ChatRequest): Reply | Promise<Reply> {
    if (typeof this.#script === "function") return this.#script(request);
    const turn = request.messages.filter(({ role }) => role === "assistant").length;
    const entry = this.#script[turn];
    if (entry === undefined)
      throw new Error(`it has ${this.#script.length} replies, and reply ${turn + 1} was asked for`);
    return typeof entry === "function" ? entry(request) : entry;
  }
}
