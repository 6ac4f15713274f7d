// The token that requests carry, and its renewal.

import { ApiError, UnreachableError, messageOf } from "./errors.js";

const FUNCTION_TIMEOUT_MS = 30_000;

/** A token, or a function that returns one. That is called at first use, and whenever the server refuses the last. */
export type TokenSource = string | (() => string | Promise<string>);

type Renew = (refused: string | undefined) => string | Promise<string>;

/** Holds the current token, for all requests of a client. */
export class Tokens {
  readonly #renew: Renew | undefined;
  #current: string | Promise<string> | undefined;

  constructor(source: string | Renew) {
    if (typeof source === "function") this.#renew = source;
    else this.#current = checked(source);
  }

  /** The program's own function is not shown the token that was refused. */
  static from(source: TokenSource): Tokens {
    return new Tokens(typeof source === "function" ? () => source() : source);
  }

  /** The token, if it is one that never changes. */
  get fixed(): string | undefined {
    return !this.#renew && typeof this.#current === "string" ? this.#current : undefined;
  }

  /** Whether the request that failed with `error` should be sent again with a new token. */
  canRenewAfter(error: unknown): boolean {
    return this.#renew !== undefined && error instanceof ApiError && error.status === 401;
  }

  /** The token to send. All requests that were `refused` with one token share one renewal. */
  get(refused?: string): string | Promise<string> {
    if (this.#current !== undefined && this.#current !== refused) return this.#current;
    return (this.#current = this.#call(refused).then(
      (token) => (this.#current = token),
      (cause: unknown) => {
        this.#current = undefined;
        // It counts as an outage, so that a worker gives up no result over it.
        throw new UnreachableError(`the token function failed: ${messageOf(cause)}`, { cause });
      },
    ));
  }

  async #call(refused: string | undefined): Promise<string> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const tooLate = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Error(`it took over ${FUNCTION_TIMEOUT_MS} ms`)), FUNCTION_TIMEOUT_MS);
    });
    try {
      return checked(await Promise.race([this.#renew?.(refused), tooLate]));
    } finally {
      clearTimeout(timer);
    }
  }
}

/** A token that was read from a file may end in a newline, which the server drops too. */
function checked(token: unknown): string {
  const trimmed = typeof token === "string" ? token.trim() : "";
  if (!/^[ -~]+$/.test(trimmed)) throw new TypeError("a token must be a string of printable ASCII, and not empty");
  return trimmed;
}
