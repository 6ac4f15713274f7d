import { type Schema, toJsonSchema } from "./client/schema.js";
import type { Schemas } from "./client/types.js";

/** What a tool returns to leave its result to a callback. `context.defer()` makes one. */
export class Deferred {
  /** @internal */
  constructor(readonly timeoutMs: number | undefined) {}
}

/** What a tool knows about the call that it runs. */
export interface ToolContext {
  /** The same for every attempt at this call. Pass it to any service that takes one, and to `resolve`. */
  readonly idempotencyKey: string;
  readonly sessionId: string;
  readonly attributes: Readonly<Record<string, string>>;
  /** Aborts once the result is no longer wanted, as after an interrupt or a timeout. */
  readonly signal: AbortSignal;
  /** Says the same as `signal`, and also changes while the tool blocks the event loop. */
  readonly cancelled: boolean;
  /** Tells people what the tool is doing, in one line. */
  progress(text: string): void;
  /** Return this to have the call wait for `resolve`. The tool needs `defers: true`. */
  defer(options?: { timeoutMs?: number }): Deferred;
}

export interface ToolOptions<Input> extends Omit<Schemas["RemoteTool"], "inputSchema" | "needsApproval" | "guarded"> {
  /** The schema of its arguments, which must be an object. Default: it takes none. */
  input?: Schema<Input>;
  /** Whether a person must approve a call: always, or if this returns true. If it throws, the call is denied. */
  needsApproval?: boolean | ((input: Input, context: ToolContext) => boolean | Promise<boolean>);
  /** The model reads what this returns, as JSON unless it is a string, or else the message of what it throws. */
  run: (input: Input, context: ToolContext) => unknown;
}

/** A function that the model can call. `tool` makes one. */
export interface Tool {
  readonly name: string;
  /** What the server is told about it. */
  readonly definition: Schemas["RemoteTool"];
  /** @internal */
  readonly options: ToolOptions<unknown>;
}

/** Makes a function a tool. After a crash it is not run again for the same call, unless it is `repeatable`. */
export function tool<Input = Record<string, never>>(options: ToolOptions<Input>): Tool {
  const { input, needsApproval, run, ...settings } = options;
  if (typeof run !== "function") throw new TypeError(`the tool ${settings.name} needs a function \`run\``);
  const inputSchema = input ? toJsonSchema(input) : { type: "object", properties: {} };
  const approval = typeof needsApproval === "function" ? { guarded: true } : { needsApproval };
  // The worker calls the functions only with what `input` has parsed.
  return {
    name: settings.name,
    definition: { ...settings, ...approval, inputSchema },
    options: options as ToolOptions<unknown>,
  };
}
