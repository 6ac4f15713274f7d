// Approvals and questions.

import { type Api, collect } from "./api.js";
import { ApiError } from "./errors.js";
import { abortable, sleep } from "./signals.js";
import type { Answer, InputRequest } from "./types.js";

const POLL_MS = 200;

/** Decides on a request. With no answer, the request is left for someone else. */
export type RequestHandler = (request: InputRequest) => Answer | undefined | Promise<Answer | undefined>;

export function pendingRequests(api: Api, session?: string, signal?: AbortSignal): Promise<InputRequest[]> {
  return collect(api.list("/v1/requests", { query: { session }, signal }));
}

export function answerRequest(api: Api, id: string, body: Answer): Promise<InputRequest> {
  return api.request("post", "/v1/requests/{id}", { path: { id }, body, repeatable: true });
}

/** Yields each pending request once. It polls, because a session's stream lacks its sub-agents' requests. */
export async function* watchRequests(
  api: Api,
  session: string,
  signal?: AbortSignal,
): AsyncGenerator<InputRequest, never> {
  let seen = new Set<string>();
  for (;;) {
    const pending = await pendingRequests(api, session, signal);
    yield* pending.filter(({ id }) => !seen.has(id));
    seen = new Set(pending.map(({ id }) => id));
    await sleep(POLL_MS, signal);
  }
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
    try {
      if (answer) await answerRequest(api, request.id, answer);
    } catch (error) {
      // The session goes on all the same if someone else answered first, or the request expired.
      if (!(error instanceof ApiError && error.type === "answer-conflict")) throw error;
    }
  }
}
