import { setMaxListeners } from "node:events";

import { baseUrl } from "./client/connection.js";
import { randomId } from "./client/encoding.js";
import { ClosedError } from "./client/errors.js";
import { type TokenSource, Tokens } from "./client/tokens.js";
import type { Abortable } from "./client/types.js";
import { toDefinition } from "./definition.js";
import { Address } from "./node/address.js";
import { HttpPool } from "./node/http.js";
import { LoopbackPool } from "./node/loopback.js";
import { PrivateServer } from "./node/private-server.js";
import { type ConnectOptions, type RuntimeOptions, limitsOf } from "./options.js";
import { Tenant } from "./tenant.js";
import { Worker } from "./worker/worker.js";

/** Even with no grace, the worker needs a moment to give back the calls that it has not started. */
const MIN_DRAIN_MS = 250;

/**
 * A client that also defines its sessions and runs their tools. It owns a worker and, unless it was
 * made by `connect`, a private server. It keeps the process alive until it is closed.
 *
 * If the server or the worker fails for good, the runtime closes, and every call rejects with that error.
 */
export class Runtime extends Tenant implements AsyncDisposable {
  readonly #graceMs: number;
  readonly #lifetime: AbortController;
  readonly #pool: HttpPool | LoopbackPool;
  readonly #server: PrivateServer | undefined;
  readonly #worker: Worker | undefined;
  #closed: Promise<void> | undefined;

  /** Starts a private server on the SQLite file `database`, which goes on with any unfinished work in it. */
  constructor(database: string, options?: RuntimeOptions);
  /** @internal */
  constructor(server: { url: string; token: TokenSource }, options: ConnectOptions);
  constructor(target: string | { url: string; token: TokenSource }, options: RuntimeOptions = {}) {
    const isPrivate = typeof target === "string";
    const { concurrency, leaseMs, graceMs, retryMs } = limitsOf(options);
    const { system, tools, subagents, queue, agent, model, onError = (error) => process.emitWarning(error) } = options;
    const definition = toDefinition(options);
    const address = new Address(isPrivate ? undefined : target.url);
    const privateToken = randomId() + randomId();
    const tokens = Tokens.from(isPrivate ? privateToken : target.token);
    const pool = isPrivate ? new LoopbackPool() : new HttpPool();
    const lifetime = new AbortController();
    setMaxListeners(0, lifetime.signal);
    // A process that connects only to prompt or to answer must not take away the tools that others run.
    const replace = isPrivate || (system ?? tools ?? subagents ?? queue) !== undefined;
    super(
      { url: () => address.get(), tokens, transport: pool.send, retryMs, lifetime: lifetime.signal },
      { definition, replace, agent, model: isPrivate ? undefined : model },
    );

    this.#graceMs = graceMs;
    this.#lifetime = lifetime;
    this.#pool = pool;

    const name = `node-${process.pid}-${randomId()}`;
    if (isPrivate) {
      this.#server = new PrivateServer({
        ...options,
        database: target,
        token: privateToken,
        workerName: name,
        graceMs,
        address,
        onError,
      });
      this.#server.done.catch((error: unknown) => this.#fail(error));
    }
    if (tools?.length && concurrency > 0) {
      this.#worker = new Worker({ tools, name, queue, tokens, isPrivate, concurrency, leaseMs, address, onError });
      this.#worker.done.catch((error: unknown) => this.#fail(error));
    }
  }

  /** Uses a server or cluster that is already running. Any number of processes can do so with the same tools. */
  static connect(url: string | URL, token: TokenSource, options: ConnectOptions = {}): Runtime {
    return new Runtime({ url: baseUrl(url), token }, options);
  }

  /** @internal For tests: the process id of the private server, if there is one. */
  get serverPid(): number | undefined {
    return this.#server?.pid;
  }

  /** Waits until the server answers. Other methods wait too, so this only brings a startup error forward. */
  async ready(): Promise<this> {
    await this.api.request("get", "/v1/server", {});
    return this;
  }

  /**
   * Only runs tools, until `signal` aborts, and then closes. With no signal, SIGINT or SIGTERM ends it.
   * It rejects if the server or the worker fails for good.
   */
  async serve({ signal }: Abortable = {}): Promise<void> {
    const lifetime = this.#lifetime.signal;
    const processSignals = signal ? [] : ["SIGINT", "SIGTERM"];
    await new Promise<void>((resolve) => {
      const stop = () => {
        for (const name of processSignals) process.off(name, stop);
        signal?.removeEventListener("abort", stop);
        resolve();
      };
      for (const name of processSignals) process.on(name, stop);
      for (const source of [lifetime, signal]) source?.addEventListener("abort", stop);
      if (lifetime.aborted || signal?.aborted) stop();
    });
    await this.close();
    if (!(lifetime.reason instanceof ClosedError)) throw lifetime.reason;
  }

  /** Lets running tools finish, and stops the private server. Unfinished sessions go on at the next start. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    // Requests still work meanwhile, because a running tool may make some.
    await this.#worker?.close(this.#lifetime.signal.aborted ? 0 : Math.max(this.#graceMs, MIN_DRAIN_MS));
    this.#lifetime.abort(new ClosedError("the runtime is closed"));
    this.#pool.close();
    await this.#server?.close();
  }

  #fail(error: unknown): Promise<void> {
    this.#lifetime.abort(error);
    return this.close();
  }
}
