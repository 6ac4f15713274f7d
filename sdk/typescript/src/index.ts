export * from "./client/index.js";
export type { Subagent } from "./definition.js";
export type { AfterCall, BeforeCall, ToolResult, Verdict } from "./guards.js";
export type { ConnectOptions, RuntimeOptions, RuntimeSessionOptions } from "./options.js";
export { Runtime } from "./runtime.js";
export type { Tenant } from "./tenant.js";
export { type Deferred, type Tool, type ToolContext, type ToolOptions, tool } from "./tool.js";
