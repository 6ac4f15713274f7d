import { closeSync, existsSync, mkdirSync, openSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";

import { StartupError, messageOf } from "../client/errors.js";
import type { Address } from "./address.js";
import { findBinary } from "./binary.js";
import { type Command, ServerProcess } from "./server-process.js";

const MAX_RESTARTS = 5;
const RESTART_WINDOW_MS = 60_000;
/** How long the server may take to end, once its grace is over. */
const EXIT_MS = 10_000;

export interface ServerOptions {
  /** The model, as `PROTOCOL/NAME`. It can be left out if `config` names one. */
  model?: string | undefined;
  /** The model's server, ending in `/v1`. */
  baseUrl?: string | undefined;
  /** The models to ask, in this order, while the first is unavailable. */
  fallback?: readonly string[] | undefined;
  /** A configuration file. No other is read. */
  config?: string | undefined;
  /** More options for `abide serve`, such as `["--max-steps", "20"]`. */
  serverArgs?: readonly string[] | undefined;
  /** Added to the server's environment, which is otherwise this process's. */
  env?: Record<string, string> | undefined;
}

export interface PrivateServerSettings extends ServerOptions {
  database: string;
  token: string;
  /** The name under which this program claims calls. */
  workerName: string;
  graceMs: number;
  /** Kept up to date with where the server listens. */
  address: Address;
  onError(error: Error): void;
}

/**
 * The `abide serve` child of this program, which is started again if it dies.
 *
 * The lock file stays open here across restarts. Once neither process has it open, the next server
 * knows that this program is dead, and ends its claims without waiting for their leases.
 */
export class PrivateServer {
  /** Resolves after `close`. It rejects with a `StartupError` if the server cannot be kept running. */
  readonly done: Promise<void>;
  readonly #settings: PrivateServerSettings;
  #process: ServerProcess | undefined;
  #lock: number | undefined;
  #isClosing = false;

  constructor(settings: PrivateServerSettings) {
    this.#settings = settings;
    this.done = this.#supervise();
  }

  get pid(): number | undefined {
    return this.#process?.pid;
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await this.#process?.stop(this.#settings.graceMs + EXIT_MS);
    // The file stays, as the proof that ends any claim still held. A later server removes it.
    if (this.#lock !== undefined) closeSync(this.#lock);
    this.#lock = undefined;
  }

  async #supervise(): Promise<void> {
    const { address, onError } = this.#settings;
    const command = this.#prepare();
    let deaths: number[] = [];
    for (;;) {
      this.#process = new ServerProcess(command);
      try {
        address.set(await this.#process.listening);
      } catch (error) {
        if (this.#isClosing) return;
        // A first start that fails is a mistake in the options, which another try would not mend.
        if (deaths.length === 0) throw error;
      }
      const how = await this.#process.ended;
      address.set(undefined);
      if (this.#isClosing) return;
      const now = performance.now();
      deaths = [...deaths.filter((time) => now - time < RESTART_WINDOW_MS), now];
      if (deaths.length > MAX_RESTARTS)
        throw new StartupError(`the server died ${deaths.length} times in a minute: ${how}`);
      onError(new StartupError(`restarting the server: ${how}`));
    }
  }

  #prepare(): Command {
    const { database, token, workerName, graceMs } = this.#settings;
    const { model, baseUrl, fallback, config, serverArgs = [], env } = this.#settings;
    if (database.includes("://")) {
      throw new StartupError("a private server takes the path of a SQLite file; for PostgreSQL, use Runtime.connect");
    }
    const binary = findBinary();
    // Every program of one database must find the same folder, also through a symbolic link.
    const db = existsSync(database) ? realpathSync(database) : resolve(database);
    const folder = `${db}-workers`;
    const lock = join(folder, `${workerName}.lock`);
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      this.#lock = openSync(lock, "wx+", 0o600);
    } catch (cause) {
      throw new StartupError(`cannot create a lock file beside the database: ${messageOf(cause)}`, { cause });
    }
    const options = {
      listen: "127.0.0.1:0",
      db,
      pool: "sdk",
      private: lock,
      grace: `${Math.ceil(graceMs)}ms`,
      model,
      "base-url": baseUrl,
      fallback,
      config: config && resolve(config),
    };
    const flags = Object.entries(options).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => `--${name}=${value}`),
    );
    return {
      binary,
      args: ["serve", ...flags, ...serverArgs],
      env: { ...process.env, ...env, ABIDE_TOKEN: token },
      // The program may change its directory before a restart.
      cwd: process.cwd(),
      stdin: this.#lock,
    };
  }
}
