// Waiting that an AbortSignal can end.

/**
 * A controller that also aborts when any of `signals` does, until it is released.
 * `AbortSignal.any` is not used, because in Node 20 it leaks on a signal that lives long.
 */
export class LinkedController extends AbortController {
  readonly #sources: AbortSignal[];
  readonly #follow = () => this.abort(this.#sources.find((source) => source.aborted)?.reason);

  constructor(...signals: (AbortSignal | undefined)[]) {
    super();
    this.#sources = signals.filter((signal) => signal !== undefined);
    for (const source of this.#sources) source.addEventListener("abort", this.#follow);
    if (this.#sources.some((source) => source.aborted)) this.#follow();
  }

  release(): void {
    for (const source of this.#sources) source.removeEventListener("abort", this.#follow);
  }
}

/** Settles as `promise` does, or rejects as soon as `signal` aborts. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    if (signal.aborted) abort();
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** As `abortable`, but a text that is already there costs no listener. */
export function whenReady(text: string | Promise<string>, signal: AbortSignal | undefined): string | Promise<string> {
  return typeof text === "string" ? text : abortable(text, signal);
}

export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await abortable(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal);
  } finally {
    clearTimeout(timer);
  }
}
