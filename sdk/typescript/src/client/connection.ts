import { AbideError, type ApiError, UnreachableError, errorOf, messageOf } from "./errors.js";
import type { Tokens } from "./tokens.js";
import type { HttpResponse, Transport } from "./transport.js";
import type { Problem } from "./types.js";

export const DEFAULT_RETRY_MS = 60_000;

/** How to reach a server. */
export interface Connection {
  /** The server's address, or a promise of it while a private server starts. */
  url(): string | Promise<string>;
  tokens: Tokens;
  transport: Transport;
  /** How long a request is retried after its first failure. */
  retryMs: number;
  /** Once this aborts, every request fails with its reason. */
  lifetime?: AbortSignal;
  /** The tenant that every request names. It is empty for the default one. */
  tenant?: string;
}

/** Checks a server's address, and drops a slash at its end. */
export function baseUrl(url: string | URL): string {
  const { protocol, origin, pathname } = new URL(url);
  if (protocol !== "http:" && protocol !== "https:") {
    throw new TypeError("a server's URL must begin with http:// or https://");
  }
  return origin + pathname.replace(/\/$/, "");
}

/** The same connection, acting in one tenant. `null` is the default tenant, as in notices and calls. */
export function inTenant(connection: Connection, name: string | null): Connection {
  // A name that is missing by mistake must not reach the default tenant's sessions.
  if (!name && name !== null) throw new TypeError("a tenant must be a name, or null for the default one");
  return { ...connection, tenant: name ?? "" };
}

export function unreachableError(url: string, cause: unknown): UnreachableError {
  return new UnreachableError(`no answer from ${url}: ${messageOf(cause)}`, { cause });
}

/** The JSON of a successful response. */
export function decode({ status, body }: HttpResponse): unknown {
  try {
    return status === 204 ? undefined : JSON.parse(body);
  } catch (cause) {
    throw new AbideError("the response is not JSON: is this the URL of an Abide server?", { cause });
  }
}

export function apiError({ status, retryAfter, body }: HttpResponse): ApiError {
  // A proxy in front of the server sends errors in a form of its own.
  const problem = parseProblem(body) ?? {
    type: status >= 500 ? "unavailable" : "invalid-request",
    title: `HTTP ${status}`,
    detail: `HTTP ${status}: ${body.slice(0, 200)}`,
  };
  return errorOf({ ...problem, status }, Number(retryAfter) * 1000 || 0);
}

function parseProblem(body: string): Problem | undefined {
  try {
    const problem = JSON.parse(body);
    return typeof problem?.type === "string" && typeof problem.detail === "string" ? problem : undefined;
  } catch {
    return undefined;
  }
}
