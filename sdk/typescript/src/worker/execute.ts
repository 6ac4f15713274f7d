// Runs the user's functions for one call, and turns whatever they do into a report.

import { resultText } from "../client/encoding.js";
import { messageOf } from "../client/errors.js";
import { validate } from "../client/schema.js";
import { Deferred, type Tool, type ToolContext } from "../tool.js";
import type { Call, Report } from "./messages.js";

/** The server's limit. A far larger body would be cut off with no answer, and so be sent again for ever. */
const MAX_RESULT_BYTES = 4 * 1024 * 1024;

export function execute(tool: Tool, call: Call, context: ToolContext): Promise<Report> {
  return call.stage === "run" ? run(tool, call, context) : guard(tool, call, context);
}

async function run(tool: Tool, call: Call, context: ToolContext): Promise<Report> {
  try {
    const input = await parseInput(tool, call);
    // Another tool may have blocked the event loop since this call was claimed.
    if (context.cancelled) return { route: "release" };
    const value = await tool.options.run(input, context);
    if (value instanceof Deferred) return { route: "defer", body: { timeoutMs: value.timeoutMs } };
    return { route: "result", body: { output: encodeOutput(value) } };
  } catch (error) {
    return { route: "result", body: { error: errorText(error) } };
  }
}

/** Only a predicate that returns `false` allows the call. */
async function guard(tool: Tool, call: Call, context: ToolContext): Promise<Report> {
  const { needsApproval } = tool.options;
  try {
    const input = await parseInput(tool, call);
    const isAllowed = typeof needsApproval === "function" && (await needsApproval(input, context)) === false;
    return { route: "verdict", body: { verdict: isAllowed ? "allow" : "ask" } };
  } catch (error) {
    return { route: "verdict", body: { verdict: "deny", reason: errorText(error) } };
  }
}

/** The server has checked the JSON Schema. This adds defaults, transforms and refinements. */
function parseInput({ options }: Tool, call: Call): unknown {
  return options.input ? validate(options.input, call.input) : call.input;
}

function encodeOutput(value: unknown): string {
  try {
    // The server refuses half of a surrogate pair, which slicing a string can leave.
    const text = resultText(value).toWellFormed();
    if (Buffer.byteLength(text) > MAX_RESULT_BYTES) throw new RangeError("it is over 4 MiB");
    return text;
  } catch (cause) {
    // The model must not take this for a sign that the tool had no effect.
    throw new Error(`The tool ran, but its result cannot be sent: ${messageOf(cause)}`, { cause });
  }
}

function errorText(error: unknown): string {
  // A UTF-16 code unit is at most three bytes of UTF-8.
  return messageOf(error)
    .slice(0, MAX_RESULT_BYTES / 4)
    .toWellFormed();
}
