// What most tests need: a folder, a scripted model and a runtime, all removed when the test ends.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type TestContext, test as nodeTest } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Runtime, type RuntimeOptions } from "abide-sdk";
import { type ChatRequest, type Reply, type Script, ScriptedModel } from "abide-sdk/testing";

const HANG_LIMIT_MS = 60_000;

/** The scripted model reports no usage. With this configuration, the server counts and prices an estimate. */
export const PRICED = '[models."openai-chat/scripted"]\nprice = { input = 100.0, output = 100.0 }\n';

export class Fixture {
  readonly folder = mkdtempSync(join(tmpdir(), "abide-sdk-"));
  readonly database = join(this.folder, "agents.db");
  readonly #cleanups: (() => unknown)[] = [() => rmSync(this.folder, { recursive: true })];

  constructor(readonly context: TestContext) {
    context.after(async () => {
      for (const cleanup of this.#cleanups.reverse()) await cleanup();
    });
  }

  onEnd(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  async model(script: Script): Promise<ScriptedModel> {
    const model = await ScriptedModel.start(script);
    this.onEnd(() => model.close());
    return model;
  }

  /** Writes a configuration file, and returns its path. */
  config(toml: string): string {
    const path = join(this.folder, "abide.toml");
    writeFileSync(path, toml);
    return path;
  }

  /** Closes `runtime` when the test ends. */
  own(runtime: Runtime): Runtime {
    this.onEnd(() => runtime.close());
    return runtime;
  }

  async start(script: Script, options: RuntimeOptions = {}) {
    const model = await this.model(script);
    const runtime = this.own(new Runtime(this.database, { ...model.options, graceMs: 0, ...options }));
    return { model, runtime, session: runtime.session("s1") };
  }

  /** Polls for something that sends no event. The test's time limit ends a wait that is in vain. */
  async until(isMet: () => boolean | Promise<boolean>): Promise<void> {
    while (!(await isMet())) await sleep(10, undefined, { signal: this.context.signal });
  }
}

export function test(name: string, body: (fixture: Fixture) => unknown): void {
  void nodeTest(name, { timeout: HANG_LIMIT_MS }, async (context) => void (await body(new Fixture(context))));
}

/** A promise that the test settles by hand. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return { open, opened };
}

export function call(name: string, input: unknown = {}): Reply {
  return { calls: [{ name, input }] };
}

/** A reply that repeats the last message, so that an outcome's text is what the model read of a result. */
export function echo(request: ChatRequest): string {
  return String(request.messages.at(-1)?.content);
}

export function toolNames(request: ChatRequest | undefined): string[] {
  return request?.tools?.map((tool) => tool.function.name) ?? [];
}

/** The process id of a runtime's private server, which the package's types leave out. */
export function serverPid(runtime: Runtime): number {
  const pid: unknown = Reflect.get(runtime, "serverPid");
  assert(typeof pid === "number");
  return pid;
}
