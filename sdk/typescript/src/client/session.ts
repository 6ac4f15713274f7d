import { type Api, collect } from "./api.js";
import { randomId, toBase64 } from "./encoding.js";
import { type OutcomeOptions, Receipt, completed } from "./receipt.js";
import { firstRequest, pendingRequests } from "./requests.js";
import type { Filter } from "./routes.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { type SessionSetup, setUpSession } from "./setup.js";
import { abortable } from "./signals.js";
import type {
  Abortable,
  Budget,
  CompletedOutcome,
  Frame,
  InputRequest,
  Message,
  Schedule,
  Schemas,
  SessionInfo,
} from "./types.js";

export interface Pdf {
  /** The file's name, which the model sees. */
  name: string;
  /** Its bytes, or those in base64. */
  data: Uint8Array | string;
}

export interface PromptOptions<Value = unknown>
  extends Abortable, Omit<Schemas["NewPrompt"], "text" | "at" | "outputSchema" | "pdfs"> {
  /** The answer must match this, and is parsed into the outcome's `value`. */
  output?: Schema<Value>;
  /** The prompt does not run before this time. */
  at?: Date | number;
  /** PDFs for the model to read. */
  pdfs?: readonly Pdf[];
}

export interface RunOptions<Value = unknown> extends PromptOptions<Value>, OutcomeOptions {}

/** A handle on one conversation. All of its state is on the server, so any number of handles can share it. */
export class Session {
  readonly id: string;
  readonly #api: Api;
  readonly #setup: SessionSetup;
  readonly #path: { id: string };
  #opened: Promise<unknown> | undefined;

  /** @internal */
  constructor(api: Api, id: string, setup: SessionSetup) {
    this.id = id;
    this.#api = api;
    this.#setup = setup;
    this.#path = { id };
  }

  /** Creates the session, or brings it up to date with this program. Only prompting and `setSchedule` do so too. */
  async open(): Promise<this> {
    this.#opened ??= setUpSession(this.#api, this.id, this.#setup).catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    });
    await this.#opened;
    return this;
  }

  /**
   * Sends a prompt and waits for its outcome. With the same `id` again, it waits for the first one's.
   * @throws {PromptError} If it failed, or was interrupted or cancelled.
   */
  async run<Value = unknown>(text: string, options: RunOptions<Value> = {}): Promise<CompletedOutcome<Value>> {
    const { onRequest, ...prompt } = options;
    const receipt = await this.prompt(text, prompt);
    return completed(await receipt.outcome({ onRequest, signal: options.signal }));
  }

  /** Sends a prompt, and returns once it is on disk. It steers a running turn, unless `delivery` is `queue`. */
  async prompt<Value = unknown>(text: string, options: PromptOptions<Value> = {}): Promise<Receipt<Value>> {
    const { id, at, output, signal, ...rest } = options;
    const outputSchema = output && toJsonSchema(output);
    const pdfs = rest.pdfs?.map(({ name, data }) => ({ name, data: typeof data === "string" ? data : toBase64(data) }));
    const body = { ...rest, text, id: id ?? randomId(), at: at?.valueOf(), outputSchema, pdfs };
    await abortable(this.open(), signal);
    const request = { path: this.#path, body, signal, repeatable: true };
    return new Receipt(this.#api, await this.#api.request("post", "/v1/sessions/{id}/prompts", request), output);
  }

  /** The receipt of a prompt that was sent earlier, by any process. */
  async receipt<Value = unknown>(id: string, options: { output?: Schema<Value> } = {}): Promise<Receipt<Value>> {
    const path = { id: this.id, prompt: id };
    const { admittedSeq } = await this.#api.request("get", "/v1/sessions/{id}/prompts/{prompt}", { path });
    return new Receipt(this.#api, { id, session: this.id, admittedSeq }, options.output);
  }

  /** Runs the failed last turn again, without repeating its text. */
  async retry<Value = unknown>(options: { id?: string; output?: Schema<Value> } = {}): Promise<Receipt<Value>> {
    const request = { path: this.#path, body: { id: options.id ?? randomId() }, repeatable: true };
    return new Receipt(this.#api, await this.#api.request("post", "/v1/sessions/{id}/retry", request), options.output);
  }

  /** Stops the current work. It is never retried, since a repeat could stop later work. */
  interrupt(): Promise<SessionInfo> {
    return this.#api.request("post", "/v1/sessions/{id}/interrupt", { path: this.#path, body: {} });
  }

  /** Lets a session that is parked or interrupted go on. */
  resume(): Promise<SessionInfo> {
    return this.#api.request("post", "/v1/sessions/{id}/resume", { path: this.#path, body: {} });
  }

  /** Its status, the reason for any wait, its attributes and its token use. */
  info(): Promise<SessionInfo> {
    return this.#api.request("get", "/v1/sessions/{id}", { path: this.#path });
  }

  /** The whole transcript. */
  messages(query: Filter<"/v1/sessions/{id}/messages"> = {}): Promise<Message[]> {
    return collect(this.#api.list("/v1/sessions/{id}/messages", { path: this.#path, query }));
  }

  /** The events that are stored now, oldest first. */
  log(): AsyncGenerator<Schemas["Event"], void> {
    return this.#api.list("/v1/sessions/{id}/log", { path: this.#path });
  }

  /** Follows the log from its start, or from `after` a `seq`, with no gap or repeat. Deltas come in between. */
  events({ after, signal }: { after?: number } & Abortable = {}): AsyncGenerator<Frame, void> {
    return this.#api.stream("/v1/sessions/{id}/events", { path: this.#path, query: { after }, signal });
  }

  /** The pending approvals and questions of this session and its sub-agents. */
  requests(): Promise<InputRequest[]> {
    return pendingRequests(this.#api, this.id);
  }

  /** Waits until an approval or a question is pending, and returns it. */
  waitForRequest({ signal }: Abortable = {}): Promise<InputRequest> {
    return firstRequest(this.#api, this.id, signal);
  }

  /** The body that it would send its model next, after the prompt `text` if there is one. Nothing is stored or sent. */
  nextRequest(text?: string): Promise<Record<string, unknown>> {
    const request = { path: this.#path, body: { text }, repeatable: true };
    return this.#api.request("post", "/v1/sessions/{id}/next-request", request);
  }

  /** Sets what it and its sub-agents may spend in all. A budget that is left out stays as it is. */
  setBudget(budget: Budget): Promise<SessionInfo> {
    return this.#api.request("put", "/v1/sessions/{id}/budget", { path: this.#path, body: budget });
  }

  /** Sets a prompt for recurring times, in place of any schedule of this name. It creates the session. */
  async setSchedule(name: string, schedule: Schemas["NewSchedule"]): Promise<Schedule> {
    await this.open();
    const path = { id: this.id, name };
    return this.#api.request("put", "/v1/sessions/{id}/schedules/{name}", { path, body: schedule });
  }

  schedules(): Promise<Schedule[]> {
    return collect(this.#api.list("/v1/sessions/{id}/schedules", { path: this.#path }));
  }

  async removeSchedule(name: string): Promise<void> {
    await this.#api.request("delete", "/v1/sessions/{id}/schedules/{name}", { path: { id: this.id, name } });
  }

  /** The sessions of its sub-agents, oldest first. */
  children(): Promise<SessionInfo[]> {
    return collect(this.#api.list("/v1/sessions", { query: { parent: this.id } }));
  }

  /** Copies the conversation into a new session, up to the message whose `seq` is `at`. */
  async fork(body: Schemas["Fork"] = {}): Promise<Session> {
    const { id } = await this.#api.request("post", "/v1/sessions/{id}/fork", { path: this.#path, body });
    return new Session(this.#api, id, this.#setup);
  }

  /** Deletes the session with its sub-agents' sessions. A running one must be interrupted first. */
  async delete(): Promise<void> {
    await this.#api.request("delete", "/v1/sessions/{id}", { path: this.#path });
    this.#opened = undefined;
  }
}
