// `abide-sdk/client`: the half of the package that needs nothing from Node.

export type { Api, RequestOptions } from "./api.js";
export { Client, type ClientOptions, type UsageOptions } from "./client.js";
export {
  AbideError,
  ApiError,
  ClosedError,
  CursorExpiredError,
  OutputError,
  PromptError,
  StartupError,
  UnreachableError,
} from "./errors.js";
export type { FeedOptions } from "./feed.js";
export type { OutcomeOptions, Receipt } from "./receipt.js";
export type { RequestHandler } from "./requests.js";
export type { Schema } from "./schema.js";
export type { Pdf, PromptOptions, RunOptions, Session } from "./session.js";
export type { SessionOptions } from "./setup.js";
export type { TokenSource } from "./tokens.js";
export type * from "./types.js";
