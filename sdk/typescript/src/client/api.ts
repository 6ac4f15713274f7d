import { Backoff } from "./backoff.js";
import { type Connection, apiError, unreachableError, decode } from "./connection.js";
import type { Inputs, Item, Method, Path, Result, Streamed } from "./routes.js";
import { LinkedController, whenReady } from "./signals.js";
import { followStream } from "./sse.js";
import type { HttpRequest } from "./transport.js";
import type { Abortable } from "./types.js";
import { type UrlParameters, formatPath } from "./url.js";

const TIMEOUT_MS = 60_000;

export interface RequestOptions extends Abortable {
  /** Whether it is safe to send again after a failure. By default only GET and PUT are. */
  repeatable?: boolean;
  /** How long one attempt may take. */
  timeoutMs?: number;
}

type AnyOptions = UrlParameters & RequestOptions & { body?: object };
type Encoded = Pick<HttpRequest, "method" | "path" | "body" | "timeoutMs">;

/** Every JSON route of the server, typed by its OpenAPI document. */
export class Api {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async request<M extends Method, P extends Path<M>>(
    method: M,
    path: P,
    options: Inputs<M, P> & RequestOptions,
  ): Promise<Result<M, P>> {
    return (await this.#request(method, path, options as AnyOptions)) as Result<M, P>;
  }

  /** The items of a list. It reads a page at a time, as they are needed. */
  async *list<P extends Path<"get">>(path: P, options: Inputs<"get", P> & Abortable): AsyncGenerator<Item<P>, void> {
    const given = options as AnyOptions;
    let cursor: string | null = null;
    do {
      const page = await this.#request("get", path, { ...given, query: { ...given.query, cursor } });
      const { items, next } = page as { items: Item<P>[]; next: string | null };
      yield* items;
      cursor = next;
    } while (cursor);
  }

  /** @internal The frames of a route that sends server-sent events. It reconnects with no gap. */
  stream<P extends Path<"get">>(path: P, options: Inputs<"get", P> & Abortable): AsyncGenerator<Streamed<P>, void> {
    const given = options as AnyOptions;
    return followStream(this.#connection, this.#format(path, given), given.signal);
  }

  #format(template: string, { path, query }: UrlParameters): string {
    const { tenant } = this.#connection;
    return formatPath(template, { path, query: tenant === undefined ? query : { ...query, tenant } });
  }

  async #request(method: Method, template: string, options: AnyOptions): Promise<unknown> {
    const { lifetime, retryMs } = this.#connection;
    const { repeatable = method === "get" || method === "put" } = options;
    const request = this.#encode(method, template, options);
    const linked = lifetime && options.signal && new LinkedController(lifetime, options.signal);
    const signal = linked?.signal ?? options.signal ?? lifetime;
    const backoff = new Backoff(repeatable ? retryMs : 0);
    try {
      for (;;) {
        try {
          return await this.#attempt(request, () => this.#encode(method, template, withoutWait(options)), signal);
        } catch (error) {
          await backoff.wait(error, signal);
        }
      }
    } finally {
      linked?.release();
    }
  }

  #encode(method: Method, template: string, options: AnyOptions): Encoded {
    const { timeoutMs = TIMEOUT_MS } = options;
    const body = options.body === undefined ? undefined : JSON.stringify(options.body);
    return { method: method.toUpperCase(), path: this.#format(template, options), body, timeoutMs };
  }

  /** Sends `request`, and if its token is refused, `repeat` with a new one. */
  async #attempt(request: Encoded, repeat: () => Encoded, signal: AbortSignal | undefined): Promise<unknown> {
    signal?.throwIfAborted();
    const { tokens } = this.#connection;
    const token = await whenReady(tokens.get(), signal);
    try {
      return await this.#send(request, token, signal);
    } catch (error) {
      if (!tokens.canRenewAfter(error)) throw error;
    }
    return this.#send(repeat(), await whenReady(tokens.get(token), signal), signal);
  }

  async #send({ method, path, body, timeoutMs }: Encoded, token: string, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    const { transport } = this.#connection;
    const baseUrl = await whenReady(this.#connection.url(), signal);
    const headers: Record<string, string> = { authorization: `Bearer ${token}` };
    if (body !== undefined) headers["content-type"] = "application/json";
    const response = await transport({ baseUrl, method, path, headers, body, timeoutMs, signal }).catch((cause) => {
      throw unreachableError(baseUrl, cause);
    });
    if (response.status >= 300) throw apiError(response);
    return decode(response);
  }
}

/**
 * The same request, to be answered at once. A wait that outlasted the new token too would look like a refusal of
 * that token. Whoever waits asks again if there is no news.
 */
function withoutWait({ query, body, ...rest }: AnyOptions): AnyOptions {
  const waits = body && "waitMs" in body;
  return { ...rest, query: { ...query, wait: undefined }, body: waits ? { ...body, waitMs: 0 } : body };
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
