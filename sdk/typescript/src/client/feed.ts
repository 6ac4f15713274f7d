// The notices of many sessions, in one order.

import type { Api } from "./api.js";
import type { Abortable, Notice } from "./types.js";

export interface FeedOptions extends Abortable {
  /** The `id` of the last notice that you have handled. Default: begin at the oldest that is kept. */
  after?: string | undefined;
  /** Only the notices of this root session and its sub-agents. */
  session?: string | undefined;
}

export function followFeed(api: Api, { after, session, signal }: FeedOptions): AsyncGenerator<Notice, void> {
  return api.stream("/v1/feed", { query: { after, session }, signal });
}
