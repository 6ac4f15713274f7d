import type { Api } from "./api.js";
import { OutputError, PromptError } from "./errors.js";
import { type RequestHandler, handleRequests } from "./requests.js";
import { type Schema, validate } from "./schema.js";
import { LinkedController } from "./signals.js";
import { textOf } from "./text.js";
import type { Abortable, CompletedOutcome, Frame, Outcome, Schemas } from "./types.js";

/** Short enough that a proxy does not take the wait for a dead connection. */
const WAIT_SECONDS = 30;

export interface OutcomeOptions extends Abortable {
  /** Answers the approvals and questions of the session and its sub-agents meanwhile. */
  onRequest?: RequestHandler | undefined;
}

/** A prompt that is on disk. It runs whether or not anyone waits for it. */
export class Receipt<Value = unknown> {
  readonly id: string;
  readonly sessionId: string;
  readonly #api: Api;
  readonly #admittedSeq: number;
  readonly #output: Schema<Value> | undefined;

  /** @internal */
  constructor(api: Api, receipt: Pick<Schemas["Receipt"], "id" | "session" | "admittedSeq">, output?: Schema<Value>) {
    this.id = receipt.id;
    this.sessionId = receipt.session;
    this.#api = api;
    this.#admittedSeq = receipt.admittedSeq;
    this.#output = output;
  }

  /** Waits for the prompt to end, through approvals, callbacks and restarts, and returns any outcome. */
  async outcome({ signal, onRequest }: OutcomeOptions = {}): Promise<Outcome<Value>> {
    if (!onRequest) return this.#wait(signal);
    const waiting = new LinkedController(signal);
    try {
      const handling = handleRequests(this.#api, this.sessionId, onRequest, waiting.signal);
      return await Promise.race([this.#wait(waiting.signal), handling]);
    } finally {
      waiting.abort();
      waiting.release();
    }
  }

  /**
   * The session's events and deltas, from when this prompt enters the conversation until it ends.
   * The last is the end of the turn, or the prompt's cancellation.
   */
  async *events({ signal }: Abortable = {}): AsyncGenerator<Frame, void> {
    // One event can both admit a prompt and put it in the conversation, so that event is read too.
    const options = { path: { id: this.sessionId }, query: { after: this.#admittedSeq - 1 }, signal };
    let hasBegun = false;
    for await (const frame of this.#api.stream("/v1/sessions/{id}/events", options)) {
      if (frame.type === "session.next.prompt.cancelled.1" && frame.data.id === this.id) {
        yield frame;
        return;
      }
      hasBegun ||= frame.type === "session.next.prompted.1" && frame.data.id === this.id;
      if (!hasBegun) continue;
      yield frame;
      if (frame.type === "session.next.turn.ended.1") return;
    }
  }

  /**
   * The model's text as it arrives, with no gap or repeat after a lost connection.
   * @throws {PromptError} At the end, if the prompt did not complete.
   */
  async *streamText(options: Abortable = {}): AsyncGenerator<string, void> {
    yield* textOf(this.events(options));
    completed(await this.#wait(options.signal));
  }

  /** Withdraws the prompt. Once it has entered the conversation, this is a conflict: interrupt the session. */
  async cancel(): Promise<void> {
    const path = { id: this.sessionId, prompt: this.id };
    await this.#api.request("delete", "/v1/sessions/{id}/prompts/{prompt}", { path, repeatable: true });
  }

  async #wait(signal: AbortSignal | undefined): Promise<Outcome<Value>> {
    const options = { path: { id: this.sessionId, prompt: this.id }, query: { wait: WAIT_SECONDS }, signal };
    for (;;) {
      const { outcome } = await this.#api.request("get", "/v1/sessions/{id}/prompts/{prompt}", options);
      if (!outcome) continue;
      const { status } = outcome;
      if (status !== "completed") return { ...outcome, status, value: null };
      const value = this.#output ? await validate(this.#output, outcome.value, outputError) : (outcome.value as Value);
      return { ...outcome, status, value };
    }
  }
}

/** The outcome if its prompt has completed. Any other is thrown as a `PromptError`. */
export function completed<Value>(outcome: Outcome<Value>): CompletedOutcome<Value> {
  if (outcome.status !== "completed") throw new PromptError(outcome);
  return outcome;
}

function outputError(issues: string): OutputError {
  return new OutputError(`the answer does not fit the output schema: ${issues}`);
}
