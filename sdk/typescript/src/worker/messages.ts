// What the two threads of a worker tell each other.
//
// Tools run on the main thread, where one may block the event loop. So a second thread does all of the
// talking to the server: it claims calls, sends their heartbeats and delivers their results. Each call
// that the worker holds has a slot, a number below its concurrency, by which both threads know it.

import type { Problem, Schemas } from "../client/types.js";

export type Call = Schemas["ClaimedCall"];

export interface ThreadSettings {
  /** Absent if it comes from a function, which only the main thread can call. */
  token: string | undefined;
  isPrivate: boolean;
  name: string;
  queue: string | undefined;
  tools: string[];
  leaseMs: number;
  /** Shared memory, with an element for each slot. It is 1 once the slot's call is cancelled. */
  cancelled: Uint8Array;
}

/** How a claim ends. `route` is the last segment of the path that takes `body`. */
export type Report =
  | { route: "result"; body: { output: string } | { error: string } }
  | { route: "verdict"; body: Omit<Schemas["CallVerdict"], "token"> }
  | { route: "defer"; body: Omit<Schemas["Deferral"], "token"> }
  | { route: "release"; body?: undefined };

export type ToThread =
  | { type: "address"; url: string | undefined }
  | { type: "token"; token: string }
  | { type: "no-token"; message: string }
  | { type: "progress"; slot: number; text: string }
  | { type: "report"; slot: number; report: Report }
  | { type: "drain" };

export type FromThread =
  | { type: "calls"; calls: { slot: number; call: Call }[] }
  | { type: "cancelled"; slot: number }
  | { type: "token-needed"; refused: string | undefined }
  | { type: "warning"; message: string }
  | { type: "failed"; message: string; problem: Problem | undefined }
  | { type: "drained" };
