import { ApiError, UnreachableError } from "./errors.js";
import { sleep } from "./signals.js";

const FIRST_DELAY_MS = 25;
const MAX_DELAY_MS = 2_000;
const TRANSIENT_STATUSES = new Set([408, 429, 500, 502, 503, 504]);

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  if (!(error instanceof ApiError)) return error instanceof UnreachableError;
  // A spending limit is a 429 too, but it lasts for the rest of the day.
  return TRANSIENT_STATUSES.has(error.status) && error.type !== "spending-limit";
}

/** The growing pauses between attempts, for up to `limitMs` from the first failure. */
export class Backoff {
  #failures = 0;
  #deadline = 0;

  constructor(private readonly limitMs: number) {}

  /** Waits until the next attempt is due. It throws `error` if there should be none. */
  async wait(error: unknown, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    if (!isTransient(error)) throw error;
    if (this.#failures === 0) this.#deadline = performance.now() + this.limitMs;
    const longest = Math.min(FIRST_DELAY_MS * 2 ** this.#failures++, MAX_DELAY_MS);
    // The jitter keeps clients from all coming back at once after an outage.
    const delay = Math.max(longest * (0.5 + Math.random() / 2), error instanceof ApiError ? error.retryAfterMs : 0);
    if (performance.now() + delay > this.#deadline) throw error;
    await sleep(delay, signal);
  }

  reset(): void {
    this.#failures = 0;
  }
}
