import { Api, collect } from "./api.js";
import { type Connection, DEFAULT_RETRY_MS, baseUrl, inTenant } from "./connection.js";
import { randomId, resultText } from "./encoding.js";
import { type FeedOptions, followFeed } from "./feed.js";
import { answerRequest, pendingRequests } from "./requests.js";
import type { Filter } from "./routes.js";
import { Session } from "./session.js";
import type { SessionOptions } from "./setup.js";
import { type TokenSource, Tokens } from "./tokens.js";
import { fetchTransport } from "./transport.js";
import type { Answer, InputRequest, Notice, Schemas, SessionInfo, UsageTotal } from "./types.js";

export interface ClientOptions {
  /** How long a request that is safe to repeat is retried after it first fails. Default: 60,000. */
  retryMs?: number | undefined;
}

export interface UsageOptions {
  /** Default: `model`. */
  by?: Schemas["UsageBy"] | undefined;
  /** Totals are kept by whole days in UTC, and the range has every day that it touches. */
  from?: Date | number | undefined;
  to?: Date | number | undefined;
}

/** Drives the sessions of a running server. It runs no tools, and works in a browser. */
export class Client {
  /** Every route of the server, for those that have no method here. */
  readonly api: Api;
  readonly #connection: Connection;

  constructor(url: string | URL, token: TokenSource, options?: ClientOptions);
  /** @internal */
  constructor(connection: Connection);
  constructor(server: string | URL | Connection, token: TokenSource = "", options: ClientOptions = {}) {
    const { retryMs = DEFAULT_RETRY_MS } = options;
    if (typeof server === "object" && "transport" in server) {
      this.#connection = server;
    } else {
      const url = baseUrl(server);
      this.#connection = { url: () => url, tokens: Tokens.from(token), transport: fetchTransport, retryMs };
    }
    this.api = new Api(this.#connection);
  }

  /** A view of one tenant, or with `null` of the default one. A scoped token names its tenant, and needs none. */
  tenant(name: string | null): Client {
    return new Client(inTenant(this.#connection, name));
  }

  /** A handle on the session with this id, or on a new one. Its first prompt creates it. */
  session(id: string = randomId(), options: SessionOptions = {}): Session {
    return new Session(this.api, id, options);
  }

  /** The sessions, newest first. */
  sessions(query: Filter<"/v1/sessions"> = {}): AsyncGenerator<SessionInfo, void> {
    return this.api.list("/v1/sessions", { query });
  }

  /** The pending approvals and questions of all sessions. */
  requests(): Promise<InputRequest[]> {
    return pendingRequests(this.api);
  }

  /**
   * Follows the notices of all sessions, and reconnects with no gap or repeat.
   * @throws {CursorExpiredError} If notices that it has yet to give have been deleted.
   */
  feed(options: FeedOptions = {}): AsyncGenerator<Notice, void> {
    return followFeed(this.api, options);
  }

  /** The tokens and money that sessions have spent, as a total for each model, tenant or day. */
  usage({ by, from, to }: UsageOptions = {}): Promise<UsageTotal[]> {
    return collect(this.api.list("/v1/usage", { query: { by, from: from?.valueOf(), to: to?.valueOf() } }));
  }

  /** Answers an approval or a question. The first answer wins, and a different one is an `answer-conflict`. */
  answer(requestId: string, answer: Answer): Promise<InputRequest> {
    return answerRequest(this.api, requestId, answer);
  }

  /** Gives a deferred call its result. A late or different one is a `result-conflict`. */
  async resolve(idempotencyKey: string, result: { output: unknown } | { error: string }): Promise<void> {
    const body = "error" in result ? { error: result.error } : { output: resultText(result.output) };
    await this.api.request("post", "/v1/calls/{id}/result", { path: { id: idempotencyKey }, body, repeatable: true });
  }
}
