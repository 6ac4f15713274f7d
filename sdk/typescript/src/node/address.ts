/** Where the server is. A private one has no address while it starts, and a new one after each restart. */
export class Address {
  #url: string | undefined;
  #next: Promise<string> | undefined;
  #resolveNext: ((url: string) => void) | undefined;
  readonly #listeners: ((url: string | undefined) => void)[] = [];

  constructor(url?: string) {
    this.#url = url;
  }

  /** The address, or a promise of the next one. */
  get(): string | Promise<string> {
    return this.#url ?? (this.#next ??= new Promise((resolve) => (this.#resolveNext = resolve)));
  }

  set(url: string | undefined): void {
    this.#url = url;
    if (url !== undefined) {
      this.#resolveNext?.(url);
      this.#next = undefined;
    }
    for (const listener of this.#listeners) listener(url);
  }

  /** Calls `listener` now, and at each change. */
  watch(listener: (url: string | undefined) => void): void {
    this.#listeners.push(listener);
    listener(this.#url);
  }
}
