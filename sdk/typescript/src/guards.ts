// The functions with which a tool checks its calls. worker/guards.ts runs them.

import type { Schemas } from "./client/types.js";
import type { ToolContext } from "./tool.js";

/** Whether a call may run. The model reads the reason for a denial, and a person the reason for asking. */
export type Verdict = Schemas["Permission"] | { verdict: Schemas["Permission"]; reason?: string | undefined };

/** The text that the model is to read: what the tool returned, or the message of what it threw. */
export interface ToolResult {
  text: string;
  isError: boolean;
}

export type BeforeCall<Input> = (input: Input, context: ToolContext) => Verdict | Promise<Verdict>;

/** It returns the text for the model, or a whole result in order to change `isError` too. */
export type AfterCall = (
  result: ToolResult,
  context: ToolContext,
) => string | ToolResult | Promise<string | ToolResult>;
