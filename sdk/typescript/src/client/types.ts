// Names for the wire types that the API mentions.

import type { components } from "./generated/api.js";

/** Every type of the server's OpenAPI document, by name. */
export type Schemas = components["schemas"];

export type Answer = Schemas["NewAnswer"];
export type Budget = Schemas["Budget"];
export type Definition = Schemas["Definition"];
export type Frame = Schemas["Frame"];
export type Message = Schemas["Message"];
export type PastMessage = Schemas["PastMessage"];
export type Problem = Schemas["Problem"];
export type Schedule = Schemas["Schedule"];
export type SessionInfo = Schemas["Session"];
export type UsageTotal = Schemas["UsageTotal"];

/** An entry of the feed: a request has opened or closed, a prompt has ended, or a session is parked. */
export type Notice = Schemas["FeedNotice"];

/** An approval or a question, which waits for a person. */
export type InputRequest = Schemas["Request"];

/** How a prompt ended. Only a completed one has a `value`. */
export type Outcome<Value = unknown> =
  | CompletedOutcome<Value>
  | (OutcomeFields & { status: Exclude<Schemas["OutcomeStatus"], "completed">; value: null });

/** The outcome of a prompt that has its answer. `value` is its typed output, if it asked for one. */
export type CompletedOutcome<Value = unknown> = OutcomeFields & { status: "completed"; value: Value };

type OutcomeFields = Omit<Schemas["Outcome"], "status" | "value">;

export interface Abortable {
  /** Stops waiting. Work that the server has accepted goes on. */
  signal?: AbortSignal | undefined;
}
