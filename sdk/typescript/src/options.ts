import type { ClientOptions } from "./client/client.js";
import { DEFAULT_RETRY_MS } from "./client/connection.js";
import type { SessionOptions } from "./client/setup.js";
import type { DefinitionOptions } from "./definition.js";
import type { ServerOptions } from "./node/private-server.js";

const DAY_MS = 86_400_000;

export interface ConnectOptions extends DefinitionOptions, ClientOptions, Pick<SessionOptions, "agent" | "model"> {
  /** The most calls that this process holds at once. With 0, it leaves all to other workers. Default: 100. */
  concurrency?: number | undefined;
  /** How long the server waits for a heartbeat before it takes this process for lost. Default: 30,000. */
  leaseMs?: number | undefined;
  /** How long `close` lets running work finish. Default: 10,000. */
  graceMs?: number | undefined;
  /** Hears of trouble that the runtime works through, such as a restart. Default: `process.emitWarning`. */
  onError?: ((error: Error) => void) | undefined;
}

export interface RuntimeOptions extends Omit<ConnectOptions, "model">, ServerOptions {}

export interface RuntimeSessionOptions extends SessionOptions {
  /** This session's system text, in place of the runtime's. */
  system?: string | undefined;
}

/** The numeric options, checked and with their defaults. */
export function limitsOf({
  concurrency = 100,
  leaseMs = 30_000,
  graceMs = 10_000,
  retryMs = DEFAULT_RETRY_MS,
}: ConnectOptions) {
  requireInteger("concurrency", concurrency, 0, 100_000);
  requireInteger("leaseMs", leaseMs, 100, DAY_MS);
  requireInteger("graceMs", graceMs, 0, DAY_MS);
  return { concurrency, leaseMs, graceMs, retryMs };
}

function requireInteger(name: string, value: number, least: number, most: number): void {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new RangeError(`${name} must be an integer from ${least} to ${most}`);
  }
}
