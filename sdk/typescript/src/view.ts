import { Client } from "./client/client.js";
import { type Connection, inTenant } from "./client/connection.js";
import { randomId } from "./client/encoding.js";
import { Session } from "./client/session.js";
import type { SessionSetup } from "./client/setup.js";
import type { RuntimeSessionOptions } from "./options.js";

/** A client that gives its sessions a runtime's definition. It owns nothing, and ends with that runtime. */
export class RuntimeView extends Client {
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

  override tenant(name: string | null): RuntimeView {
    return new RuntimeView(inTenant(this.#connection, name), this.#setup);
  }
}
