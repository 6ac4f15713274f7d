import type { Api } from "../client/api.js";
import { Backoff, isTransient } from "../client/backoff.js";
import { ApiError, messageOf } from "../client/errors.js";
import type { Call, Report } from "./messages.js";

export interface ClaimOwner {
  readonly api: Api;
  readonly leaseMs: number;
  warn(message: string): void;
}

/** One call that this worker holds, from its claim until the server has acknowledged its report. */
export class Claim {
  /** The latest progress that has yet to be sent. */
  progress: string | undefined;
  readonly #owner: ClaimOwner;
  readonly #call: Call;
  readonly #onCancelled: () => void;
  readonly #timer: NodeJS.Timeout;
  #state: "running" | "reporting" | "over" = "running";

  constructor(owner: ClaimOwner, call: Call, onCancelled: () => void) {
    this.#owner = owner;
    this.#call = call;
    this.#onCancelled = onCancelled;
    // A heartbeat also carries progress and brings news of an interrupt, so one goes at least each second.
    this.#timer = setTimeout(() => void this.#heartbeat(), Math.min(owner.leaseMs / 4, 1_000));
  }

  /** Ends the claim. Heartbeats go on until the server has the report. */
  async finish(report: Report): Promise<void> {
    if (this.#state === "over") return;
    this.#state = "reporting";
    try {
      await this.#deliver(report).catch((error: unknown) => {
        if (isClaimOver(error) || report.route === "release") throw error;
        return this.#deliver(refusal(report, messageOf(error)));
      });
    } catch (error) {
      this.#owner.warn(`the ${report.route} of ${this.#describe()} was refused: ${messageOf(error)}`);
    } finally {
      this.#state = "over";
      clearTimeout(this.#timer);
    }
  }

  /** The tool's effect has happened, so only an answer from the server or the worker's end stops this. */
  async #deliver({ route, body }: Report): Promise<void> {
    const request = { ...this.#target(), body: { ...body, token: this.#call.token } };
    const backoff = new Backoff(Infinity);
    for (;;) {
      try {
        await this.#owner.api.request("post", `/v1/calls/{id}/${route}`, request);
        return;
      } catch (error) {
        await backoff.wait(error, undefined);
      }
    }
  }

  async #heartbeat(): Promise<void> {
    const { token } = this.#call;
    const { progress } = this;
    this.progress = undefined;
    // One that hangs must leave time for another within the lease.
    const request = { ...this.#target(), body: { token, progress }, timeoutMs: this.#owner.leaseMs / 2 };
    try {
      const { cancelled } = await this.#owner.api.request("post", "/v1/calls/{id}/heartbeat", request);
      if (cancelled) this.#cancel();
    } catch (error) {
      // An outage needs no warning here, since the loop that claims calls gives one.
      if (isTransient(error)) this.progress ??= progress;
      else if (isClaimOver(error)) this.#cancel();
      else this.#owner.warn(`a heartbeat of ${this.#describe()} was refused: ${messageOf(error)}`);
    }
    if (this.#state !== "over") this.#timer.refresh();
  }

  #cancel(): void {
    // While a report is under way, it may be that very report which ended the claim.
    if (this.#state !== "running") return;
    this.#state = "over";
    this.#onCancelled();
  }

  /** One worker serves all tenants, and the server looks for a call only in the tenant that a request names. */
  #target() {
    const { id, tenant } = this.#call;
    return { path: { id }, query: { tenant: tenant ?? undefined } };
  }

  #describe(): string {
    return `the call ${this.#call.id} to ${this.#call.tool}`;
  }
}

function isClaimOver(error: unknown): boolean {
  return error instanceof ApiError && (error.type === "result-conflict" || error.type === "not-found");
}

/** What to report when the server refuses `report` itself, so that the call need not wait out its lease. */
function refusal(report: Report, reason: string): Report {
  if (report.route === "verdict") return { route: "verdict", body: { verdict: "deny", reason } };
  return { route: "result", body: { error: `The tool ran, but its result was refused: ${reason}` } };
}
