import { Deferred, type ToolContext } from "../tool.js";
import type { Call, ToThread } from "./messages.js";

const MAX_PROGRESS_LENGTH = 1_000;

/** The context of a call that occupies a slot. After `end`, the slot may belong to another call. */
export class CallContext implements ToolContext {
  readonly idempotencyKey: string;
  readonly sessionId: string;
  readonly tenant: string | null;
  readonly attributes: Readonly<Record<string, string>>;
  readonly #slot: number;
  readonly #cancelledSlots: Uint8Array;
  readonly #post: (message: ToThread) => void;
  /** Made on first use, since most tools never look at it. */
  #controller: AbortController | undefined;
  #hasEnded = false;

  constructor(call: Call, slot: number, cancelledSlots: Uint8Array, post: (message: ToThread) => void) {
    this.idempotencyKey = call.id;
    this.sessionId = call.session;
    this.tenant = call.tenant;
    this.attributes = call.attributes;
    this.#slot = slot;
    this.#cancelledSlots = cancelledSlots;
    this.#post = post;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get cancelled(): boolean {
    if (this.#controller?.signal.aborted) return true;
    return !this.#hasEnded && Atomics.load(this.#cancelledSlots, this.#slot) === 1;
  }

  // These two are fields so that a tool can destructure them.
  readonly progress = (text: string): void => {
    if (this.#hasEnded) return;
    this.#post({ type: "progress", slot: this.#slot, text: text.slice(0, MAX_PROGRESS_LENGTH).toWellFormed() });
  };

  readonly defer = ({ timeoutMs }: { timeoutMs?: number } = {}): Deferred => new Deferred(timeoutMs);

  cancel(): void {
    (this.#controller ??= new AbortController()).abort();
  }

  end(): void {
    this.#hasEnded = true;
  }
}
