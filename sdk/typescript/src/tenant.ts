import { Client } from "./client/client.js";
import { type Connection, inTenant } from "./client/connection.js";
import { randomId } from "./client/encoding.js";
import { Session } from "./client/session.js";
import type { SessionSetup } from "./client/setup.js";
import type { RuntimeSessionOptions } from "./options.js";

/**
 * One tenant's sessions, requests, feed and usage. `Runtime.tenant` gives one, which owns nothing and ends with
 * that runtime. A runtime is one too. It names no tenant, so its token decides what it reaches.
 */
export class Tenant extends Client {
  readonly #connection: Connection;
  readonly #setup: SessionSetup;

  /** @internal */
  constructor(connection: Connection, setup: SessionSetup) {
    super(connection);
    this.#connection = connection;
    this.#setup = setup;
  }

  /** A handle on a session. Its first prompt creates it, or gives the one that exists this runtime's definition. */
  override session(id: string = randomId(), options: RuntimeSessionOptions = {}): Session {
    const setup = this.#setup;
    const { agent = setup.agent, model = setup.model, system = setup.definition?.system, ...rest } = options;
    const definition = { ...setup.definition, system };
    return new Session(this.api, id, { ...rest, agent, model, definition, replace: setup.replace });
  }

  override tenant(name: string | null): Tenant {
    return new Tenant(inTenant(this.#connection, name), this.#setup);
  }
}
