import { Worker as Thread } from "node:worker_threads";

import { AbideError, ApiError, messageOf } from "../client/errors.js";
import type { Tokens } from "../client/tokens.js";
import type { Address } from "../node/address.js";
import type { Tool } from "../tool.js";
import { CallContext } from "./context.js";
import { execute } from "./execute.js";
import type { Call, FromThread, ThreadSettings, ToThread } from "./messages.js";

export interface WorkerSettings extends Omit<ThreadSettings, "token" | "tools" | "cancelled"> {
  tokens: Tokens;
  tools: readonly Tool[];
  concurrency: number;
  address: Address;
  onError(error: Error): void;
}

/** Runs the calls that its thread claims. See messages.ts for how the two share the work. */
export class Worker {
  /** Resolves once it has drained or been closed. It rejects if the worker cannot go on. */
  readonly done: Promise<void>;
  readonly #tools: Map<string, Tool>;
  readonly #cancelledSlots: Uint8Array;
  readonly #running = new Map<number, CallContext>();
  readonly #thread: Thread;
  readonly #post = (message: ToThread) => this.#thread.postMessage(message);
  readonly #onError: (error: Error) => void;
  #isClosing = false;

  constructor({ tokens, tools, concurrency, address, onError, ...settings }: WorkerSettings) {
    this.#tools = new Map(tools.map((tool) => [tool.name, tool]));
    this.#onError = onError;
    this.#cancelledSlots = new Uint8Array(new SharedArrayBuffer(concurrency));
    const workerData: ThreadSettings = {
      ...settings,
      token: tokens.fixed,
      tools: [...this.#tools.keys()],
      cancelled: this.#cancelledSlots,
    };
    // The program's own flags, such as a TypeScript loader, would only slow the thread's start.
    this.#thread = new Thread(new URL("./thread.js", import.meta.url), { workerData, execArgv: [] });
    address.watch((url) => this.#post({ type: "address", url }));
    this.done = new Promise((resolve, reject) => {
      this.#thread.on("error", (cause) =>
        reject(new AbideError(`the worker's thread failed: ${cause.message}`, { cause })),
      );
      this.#thread.on("exit", () => resolve());
      this.#thread.on("message", (message: FromThread) => {
        switch (message.type) {
          case "calls":
            return message.calls.forEach(({ slot, call }) => void this.#run(slot, call));
          case "cancelled":
            return this.#running.get(message.slot)?.cancel();
          case "token-needed":
            return void this.#sendToken(tokens, message.refused);
          case "warning":
            return onError(new AbideError(message.message));
          case "failed":
            return reject(message.problem ? new ApiError(message.problem) : new AbideError(message.message));
          case "drained":
            return resolve();
        }
      });
    });
  }

  /** Stops claiming, gives running tools `graceMs` to finish, and then aborts their signals. */
  async close(graceMs: number): Promise<void> {
    this.#isClosing = true;
    this.#post({ type: "drain" });
    let timer: NodeJS.Timeout | undefined;
    // A failure is reported to whoever watches `done`.
    await Promise.race([
      Promise.allSettled([this.done]),
      new Promise((resolve) => (timer = setTimeout(resolve, graceMs))),
    ]);
    clearTimeout(timer);
    // The thread ends first. An aborted tool's error would otherwise be its result, though its outcome is unknown.
    await this.#thread.terminate();
    for (const context of this.#running.values()) context.cancel();
  }

  async #sendToken(tokens: Tokens, refused: string | undefined): Promise<void> {
    try {
      this.#post({ type: "token", token: await tokens.get(refused) });
    } catch (error) {
      // The thread wraps the cause in the same way again.
      this.#post({ type: "no-token", message: messageOf(error instanceof Error ? error.cause : error) });
    }
  }

  async #run(slot: number, call: Call): Promise<void> {
    const tool = this.#tools.get(call.tool);
    if (!tool || this.#isClosing) return this.#post({ type: "report", slot, report: { route: "release" } });
    // Progress would reach the log without passing the guard.
    const postProgress = tool.options.afterCall ? () => {} : this.#post;
    const context = new CallContext(call, slot, this.#cancelledSlots, postProgress);
    this.#running.set(slot, context);
    const report = await execute(tool, call, context, this.#onError);
    context.end();
    this.#running.delete(slot);
    this.#post({ type: "report", slot, report });
  }
}
