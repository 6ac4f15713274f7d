// Runs the user's functions for one call, and turns whatever they do into a report.

import { resultText } from "../client/encoding.js";
import { AbideError, messageOf } from "../client/errors.js";
import { validate } from "../client/schema.js";
import type { ToolResult } from "../guards.js";
import { Deferred, type Tool, type ToolContext } from "../tool.js";
import { checkCall, checkResult } from "./guards.js";
import type { Call, Report } from "./messages.js";

/** The server's limit. A far larger body would be cut off with no answer, and so be sent again for ever. */
const MAX_RESULT_BYTES = 4 * 1024 * 1024;

const WITHHELD = "The tool ran, but its result is withheld, because a guard failed.";

type OnError = (error: Error) => void;

export function execute(tool: Tool, call: Call, context: ToolContext, onError: OnError): Promise<Report> {
  return call.stage === "run" ? run(tool, call, context, onError) : guard(tool, call, context, onError);
}

async function run(tool: Tool, call: Call, context: ToolContext, onError: OnError): Promise<Report> {
  let result: ToolResult;
  try {
    const input = await parseInput(tool, call);
    // Another tool may have blocked the event loop since this call was claimed.
    if (context.cancelled) return { route: "release" };
    const value = await tool.options.run(input, context);
    if (value instanceof Deferred) return { route: "defer", body: { timeoutMs: value.timeoutMs } };
    result = toResult(value);
  } catch (error) {
    result = { text: messageOf(error), isError: true };
  }
  try {
    return toReport(await checkResult(tool, result, context));
  } catch (cause) {
    // The guard's error may quote the result, so only this process hears of it.
    const message = `the result of the call ${call.id} to ${call.tool} is withheld: ${messageOf(cause)}`;
    onError(new AbideError(message, { cause }));
    return toReport({ text: WITHHELD, isError: true });
  }
}

async function guard(tool: Tool, call: Call, context: ToolContext, onError: OnError): Promise<Report> {
  let input: unknown;
  try {
    input = await parseInput(tool, call);
  } catch (error) {
    return denial(messageOf(error));
  }
  try {
    const { verdict, reason } = await checkCall(tool, input, context);
    return { route: "verdict", body: { verdict, reason: reason && clip(reason) } };
  } catch (cause) {
    // The guard's error may quote what the model must not read, so only this process hears of it.
    onError(new AbideError(`the call ${call.id} to ${call.tool} is denied: ${messageOf(cause)}`, { cause }));
    return denial("a guard has failed");
  }
}

function denial(reason: string): Report {
  return { route: "verdict", body: { verdict: "deny", reason: clip(reason) } };
}

/** The server has checked the JSON Schema. This adds defaults, transforms and refinements. */
function parseInput({ options }: Tool, call: Call): unknown {
  const invalid = (issues: string) => new TypeError(`Invalid arguments. ${issues}`);
  return options.input ? validate(options.input, call.input, invalid) : call.input;
}

function toResult(value: unknown): ToolResult {
  try {
    return { text: resultText(value), isError: false };
  } catch (error) {
    return unsendable(messageOf(error));
  }
}

function toReport({ text, isError }: ToolResult): Report {
  if (isError) return { route: "result", body: { error: clip(text) } };
  // The server refuses half of a surrogate pair, which slicing a string can leave.
  const output = text.toWellFormed();
  if (Buffer.byteLength(output) > MAX_RESULT_BYTES) return toReport(unsendable("it is over 4 MiB"));
  return { route: "result", body: { output } };
}

/** The model must not take this for a sign that the tool had no effect. */
function unsendable(why: string): ToolResult {
  return { text: `The tool ran, but its result cannot be sent: ${why}`, isError: true };
}

function clip(text: string): string {
  // A UTF-16 code unit is at most three bytes of UTF-8.
  return text.slice(0, MAX_RESULT_BYTES / 4).toWellFormed();
}
