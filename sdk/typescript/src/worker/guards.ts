// Runs a tool's guards. Each function here throws if a guard fails, is late or gives nonsense.

import type { ToolResult, Verdict } from "../guards.js";
import type { Tool, ToolContext } from "../tool.js";

const DEFAULT_TIMEOUT_MS = 30_000;
const VERDICTS = ["allow", "ask", "deny"];

type FullVerdict = Exclude<Verdict, string>;

/** The stricter of what `beforeCall` and a `needsApproval` predicate say. */
export async function checkCall(tool: Tool, input: unknown, context: ToolContext): Promise<FullVerdict> {
  const { beforeCall, needsApproval } = tool.options;
  // The session expects a guard that this process lacks, as during a deployment, so a person decides.
  if (!beforeCall && typeof needsApproval !== "function") return { verdict: "ask" };
  const given = beforeCall ? await inTime(tool, beforeCall(input, context)) : "allow";
  const { verdict, reason }: FullVerdict = typeof given === "object" && given ? given : { verdict: given };
  if (!VERDICTS.includes(verdict)) throw new TypeError("the guard did not say allow, ask or deny");
  if (verdict === "deny" || typeof needsApproval !== "function") return { verdict, reason };
  // Only a predicate that returns `false` lets the call run unasked.
  const asks = (await inTime(tool, needsApproval(input, context))) !== false;
  return asks && verdict === "allow" ? { verdict: "ask" } : { verdict, reason };
}

/** The result as `afterCall` has rewritten it. */
export async function checkResult(tool: Tool, result: ToolResult, context: ToolContext): Promise<ToolResult> {
  const { afterCall } = tool.options;
  if (!afterCall) return result;
  const given = await inTime(tool, afterCall(result, context));
  if (typeof given === "string") return { ...result, text: given };
  if (typeof given?.text !== "string") throw new TypeError("the guard returned neither a text nor a result");
  return { ...result, ...given };
}

/** Heartbeats keep a claim alive, so without this a guard that hangs would hold its call for ever. */
async function inTime<T>({ options }: Tool, pending: T | Promise<T>): Promise<T> {
  const { guardTimeoutMs = DEFAULT_TIMEOUT_MS } = options;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    // The timer must not keep a program alive after its runtime has closed.
    timer = setTimeout(() => reject(new Error(`the guard took over ${guardTimeoutMs} ms`)), guardTimeoutMs).unref();
  });
  try {
    return await Promise.race([pending, late]);
  } finally {
    clearTimeout(timer);
  }
}
