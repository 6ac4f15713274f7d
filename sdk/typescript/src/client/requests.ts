// Approvals and questions.

import { type Api, collect } from "./api.js";
import { ApiError, CursorExpiredError } from "./errors.js";
import { followFeed } from "./feed.js";
import { LinkedController, abortable } from "./signals.js";
import type { Answer, InputRequest } from "./types.js";

/** Decides on a request. With no answer, the request is left for someone else. */
export type RequestHandler = (request: InputRequest) => Answer | undefined | Promise<Answer | undefined>;

export function pendingRequests(api: Api, session?: string, signal?: AbortSignal): Promise<InputRequest[]> {
  return collect(api.list("/v1/requests", { query: { session }, signal }));
}

export function answerRequest(api: Api, id: string, body: Answer): Promise<InputRequest> {
  return api.request("post", "/v1/requests/{id}", { path: { id }, body, repeatable: true });
}

/**
 * Yields each pending request once. The feed says only when to list them again, because it begins with
 * old notices. All that arrive during one listing lead to just one more.
 */
export async function* watchRequests(
  api: Api,
  session: string,
  stop?: AbortSignal,
): AsyncGenerator<InputRequest, never> {
  const watching = new LinkedController(stop);
  let wake = () => {};
  // A failure of the feed ends the watch, with that error as the reason.
  onRequestOpened(api, session, () => wake(), watching.signal).catch((error: unknown) => watching.abort(error));
  let seen = new Set<string>();
  try {
    for (;;) {
      const opened = new Promise<void>((resolve) => (wake = resolve));
      const pending = await pendingRequests(api, session, watching.signal);
      yield* pending.filter(({ id }) => !seen.has(id));
      seen = new Set(pending.map(({ id }) => id));
      await abortable(opened, watching.signal);
    }
  } finally {
    watching.abort();
    watching.release();
  }
}

/** Calls `listener` whenever a request may have opened in the tree of `session`, until `signal` aborts. */
async function onRequestOpened(api: Api, session: string, listener: () => void, signal: AbortSignal): Promise<never> {
  const root = await rootOf(api, session, signal);
  for (;;) {
    try {
      for await (const { type } of followFeed(api, { session: root, signal })) {
        if (type === "request.opened") listener();
      }
    } catch (error) {
      if (!(error instanceof CursorExpiredError)) throw error;
      listener();
    }
  }
}

/** The feed follows whole trees, so a sub-agent's notices come under its root. */
async function rootOf(api: Api, id: string, signal: AbortSignal): Promise<string> {
  const { caller } = await api.request("get", "/v1/sessions/{id}", { path: { id }, signal });
  return caller?.root ?? caller?.session ?? id;
}

/** Waits until a request is pending in the session or one of its sub-agents. */
export async function firstRequest(api: Api, session: string, signal?: AbortSignal): Promise<InputRequest> {
  for await (const request of watchRequests(api, session, signal)) return request;
  throw new Error("the watch of requests ended");
}

/** Gives a session's requests to `handler`, one at a time, until `signal` aborts or the handler throws. */
export async function handleRequests(
  api: Api,
  session: string,
  handler: RequestHandler,
  signal: AbortSignal,
): Promise<never> {
  const requests = watchRequests(api, session, signal);
  for (;;) {
    const { value: request } = await requests.next();
    signal.throwIfAborted();
    const answer = await abortable(Promise.resolve(handler(request)), signal);
    if (answer === undefined || answer === null) continue;
    if (typeof answer.type !== "string") {
      throw new TypeError(
        'onRequest must return an answer, such as { type: "allow" }, { type: "deny" } or { type: "text", text }, ' +
          "or undefined to leave the request pending",
      );
    }
    try {
      await answerRequest(api, request.id, answer);
    } catch (error) {
      // The session goes on all the same if someone else answered first, or the request expired.
      if (!(error instanceof ApiError && error.type === "answer-conflict")) throw error;
    }
  }
}
