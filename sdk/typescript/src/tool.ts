import { type Schema, toJsonSchema } from "./client/schema.js";
import type { Schemas } from "./client/types.js";
import type { AfterCall, BeforeCall } from "./guards.js";

const MAX_GUARD_TIMEOUT_MS = 86_400_000;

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
  /** The session's tenant, or null for the default one. */
  readonly tenant: string | null;
  readonly attributes: Readonly<Record<string, string>>;
  /** Aborts once the result is no longer wanted, as after an interrupt or a timeout. */
  readonly signal: AbortSignal;
  /** Says the same as `signal`, and also changes while the tool blocks the event loop. */
  readonly cancelled: boolean;
  /** Tells people what the tool is doing, in one line. Nothing is sent for a tool that has `afterCall`. */
  progress(text: string): void;
  /** Return this to have the call wait for `resolve`. The tool needs `defers: true`. */
  defer(options?: { timeoutMs?: number }): Deferred;
}

export interface ToolOptions<Input> extends Omit<Schemas["RemoteTool"], "inputSchema" | "needsApproval" | "guarded"> {
  /** The schema of its arguments, which must be an object. Default: it takes none. */
  input?: Schema<Input>;
  /** Whether a person must approve a call. Only `false` from a function skips that, and a failure denies it. */
  needsApproval?: boolean | ((input: Input, context: ToolContext) => boolean | Promise<boolean>);
  /** Says whether a call may run. If it fails, the call is denied. It cannot allow what `needsApproval` asks about. */
  beforeCall?: BeforeCall<Input>;
  /** Rewrites an output or an error before it leaves this process. If it fails, the result is withheld. */
  afterCall?: AfterCall;
  /** How long `beforeCall`, `afterCall` and a `needsApproval` function may each take. Default: 30,000. */
  guardTimeoutMs?: number;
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
  const { input, needsApproval, beforeCall, afterCall, guardTimeoutMs, run, ...settings } = options;
  if (typeof run !== "function") throw new TypeError(`the tool ${settings.name} needs a function \`run\``);
  if (afterCall && settings.defers) {
    throw new TypeError(`the tool ${settings.name} defers, and \`afterCall\` would not see a callback's result`);
  }
  if (guardTimeoutMs !== undefined && !(guardTimeoutMs >= 1 && guardTimeoutMs <= MAX_GUARD_TIMEOUT_MS)) {
    throw new RangeError(`guardTimeoutMs must be from 1 to ${MAX_GUARD_TIMEOUT_MS}`);
  }
  const inputSchema = input ? toJsonSchema(input) : { type: "object", properties: {} };
  const approval = typeof needsApproval === "function" ? { guarded: true } : { needsApproval };
  // The worker calls the functions only with what `input` has parsed.
  return {
    name: settings.name,
    definition: { ...settings, ...approval, ...(beforeCall && { guarded: true }), inputSchema },
    options: options as ToolOptions<unknown>,
  };
}
