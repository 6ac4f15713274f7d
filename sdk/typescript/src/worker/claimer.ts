import { randomUUID } from "node:crypto";

import type { Api } from "../client/api.js";
import { Backoff, isTransient } from "../client/backoff.js";
import { messageOf } from "../client/errors.js";
import { Claim, type ClaimOwner } from "./claim.js";
import type { Call, FromThread, Report, ThreadSettings } from "./messages.js";

const WAIT_MS = 20_000;
const MAX_CALLS_PER_CLAIM = 1_000;
/** A restart takes less than this, and deserves no warning. */
const QUIET_OUTAGE_MS = 5_000;

/** Claims as many calls as there are free slots, and holds each until its report is acknowledged. */
export class Claimer implements ClaimOwner {
  readonly leaseMs: number;
  readonly #claims = new Map<number, Claim>();
  readonly #freeSlots: number[];
  readonly #draining = new AbortController();
  #onSlotFreed: (() => void) | undefined;

  constructor(
    readonly api: Api,
    private readonly settings: ThreadSettings,
    private readonly post: (message: FromThread) => void,
  ) {
    this.leaseMs = settings.leaseMs;
    this.#freeSlots = [...settings.cancelled.keys()];
  }

  /** Resolves once `drain` was called and no call is held. It rejects if the server refuses to give calls. */
  async run(): Promise<void> {
    while (!this.#draining.signal.aborted) {
      if (this.#freeSlots.length === 0) await this.#slotFreed();
      else this.#hold(await this.#claim());
    }
    while (this.#claims.size > 0) await this.#slotFreed();
  }

  drain(): void {
    this.#draining.abort();
  }

  progress(slot: number, text: string): void {
    const claim = this.#claims.get(slot);
    if (claim) claim.progress = text;
  }

  async report(slot: number, report: Report): Promise<void> {
    await this.#claims.get(slot)?.finish(report);
    this.#claims.delete(slot);
    this.#freeSlots.push(slot);
    this.#onSlotFreed?.();
  }

  warn(message: string): void {
    this.post({ type: "warning", message });
  }

  /** Every attempt has the same id, so that the calls of a lost response come again. */
  async #claim(): Promise<Call[]> {
    const { name, queue, tools, leaseMs } = this.settings;
    const { signal } = this.#draining;
    const limit = Math.min(this.#freeSlots.length, MAX_CALLS_PER_CLAIM);
    const body = { id: randomUUID(), worker: name, queue, tools, leaseMs, limit, waitMs: WAIT_MS, allTenants: true };
    const backoff = new Backoff(Infinity);
    let warnAt: number | undefined;
    try {
      for (;;) {
        try {
          const { items } = await this.api.request("post", "/v1/calls/claim", { body, signal });
          if (warnAt === Infinity) this.warn("reconnected, and claiming calls again");
          return items;
        } catch (error) {
          warnAt ??= performance.now() + QUIET_OUTAGE_MS;
          if (isTransient(error) && performance.now() > warnAt) {
            this.warn(`cannot claim calls, and will keep trying: ${messageOf(error)}`);
            warnAt = Infinity;
            // A wait would hide for a long time that the server is back.
            body.waitMs = 0;
          }
          await backoff.wait(error, signal);
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
      return this.#recover(body.id);
    }
  }

  /** The calls that an abandoned request claimed. The main thread releases them, since it is closing. */
  async #recover(id: string): Promise<Call[]> {
    const { name, queue } = this.settings;
    const body = { id, worker: name, queue, limit: 0, allTenants: true };
    try {
      return (await this.api.request("post", "/v1/calls/claim", { body })).items;
    } catch (error) {
      this.warn(`cannot check for calls to give back: ${messageOf(error)}`);
      return [];
    }
  }

  #hold(claimed: Call[]): void {
    const { cancelled } = this.settings;
    const calls = claimed.map((call) => {
      const slot = this.#freeSlots.pop();
      if (slot === undefined) throw new Error("the server gave more calls than the limit");
      Atomics.store(cancelled, slot, 0);
      const claim = new Claim(this, call, () => {
        Atomics.store(cancelled, slot, 1);
        this.post({ type: "cancelled", slot });
      });
      this.#claims.set(slot, claim);
      return { slot, call };
    });
    if (calls.length > 0) this.post({ type: "calls", calls });
  }

  #slotFreed(): Promise<void> {
    return new Promise((resolve) => (this.#onSlotFreed = resolve));
  }
}
