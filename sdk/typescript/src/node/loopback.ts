// The transport for a private server, which every tool call crosses twice.
//
// It speaks only the HTTP/1.1 that Abide's own JSON routes do, where a body has a Content-Length. That costs
// a fraction of the CPU of `node:http`, which is still used wherever a proxy could be in between.

import { type Socket, connect } from "node:net";

import type { HttpRequest, HttpResponse } from "../client/transport.js";

/** Less than the 75 s after which the server closes an idle connection. */
const IDLE_MS = 50_000;
const MAX_IDLE_CONNECTIONS = 256;
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;

/** A socket hands over what it has read at once, so all of a thread's sockets can read into one buffer. */
const readBuffer = Buffer.allocUnsafe(64 * 1024);

interface Head {
  status: number;
  retryAfter: string | undefined;
  keepsAlive: boolean;
  bodyStart: number;
  bodyEnd: number;
}

interface Exchange {
  resolve(response: HttpResponse): void;
  reject(error: Error): void;
  signal: AbortSignal | undefined;
  timer: NodeJS.Timeout;
  chunks: Buffer[];
  received: number;
  head: Head | undefined;
}

/** Keep-alive connections to a private server, whose port changes when it restarts. */
export class LoopbackPool {
  readonly #idle: Connection[] = [];

  readonly send = async (request: HttpRequest): Promise<HttpResponse> => {
    const connection = this.#take(request.baseUrl);
    const response = await connection.send(request);
    if (this.#idle.push(connection) > MAX_IDLE_CONNECTIONS) this.#idle.shift()?.close();
    return response;
  };

  close(): void {
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  #take(url: string): Connection {
    for (let connection; (connection = this.#idle.pop()); connection.close()) {
      if (connection.url === url && connection.isUsable) return connection;
    }
    return new Connection(url);
  }
}

/** One socket, with at most one request under way. */
class Connection {
  readonly #host: string;
  readonly #socket: Socket;
  readonly #abort = () => this.#fail(new Error("aborted"));
  #exchange: Exchange | undefined;
  #idleSince = 0;

  constructor(readonly url: string) {
    const { host, hostname, port } = new URL(url);
    this.#host = host;
    const onread = { buffer: readBuffer, callback: (length: number) => this.#read(readBuffer.subarray(0, length)) };
    this.#socket = connect({ host: hostname, port: Number(port), noDelay: true, onread });
    this.#socket.on("error", (error) => this.#fail(error));
    this.#socket.on("end", () => this.#fail(new Error("the server closed the connection")));
    // A request's timer keeps the process alive, and an idle connection should not.
    this.#socket.unref();
  }

  get isUsable(): boolean {
    return !this.#socket.destroyed && performance.now() - this.#idleSince < IDLE_MS;
  }

  send({ method, path, headers, body = "", signal, timeoutMs }: HttpRequest): Promise<HttpResponse> {
    let head = `${method} ${path} HTTP/1.1\r\nhost: ${this.#host}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n`;
    for (const name in headers) head += `${name}: ${headers[name]}\r\n`;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.#fail(new Error("timed out")), timeoutMs);
      this.#exchange = { resolve, reject, signal, timer, chunks: [], received: 0, head: undefined };
      signal?.addEventListener("abort", this.#abort);
      if (signal?.aborted) this.#abort();
      else this.#socket.write(`${head}\r\n${body}`);
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #read(chunk: Buffer): true {
    try {
      this.#receive(chunk);
    } catch (error) {
      this.#fail(error as Error);
    }
    return true;
  }

  #receive(chunk: Buffer): void {
    const exchange = this.#exchange;
    if (!exchange) throw new Error("the server sent a response to no request");
    exchange.received += chunk.length;
    if (exchange.received > MAX_RESPONSE_BYTES) throw new Error("the response is over 256 MiB");
    const all = () => (exchange.chunks.length === 0 ? chunk : Buffer.concat([...exchange.chunks, chunk]));
    const head = (exchange.head ??= parseHead(all()));
    if (!head || exchange.received < head.bodyEnd) {
      // The next read overwrites the chunk.
      exchange.chunks.push(Buffer.from(chunk));
      return;
    }
    const body = all().toString("utf8", head.bodyStart, head.bodyEnd);
    if (!head.keepsAlive) this.close();
    this.#end()?.resolve({ status: head.status, retryAfter: head.retryAfter, body });
  }

  #fail(error: Error): void {
    this.close();
    this.#end()?.reject(error);
  }

  #end(): Exchange | undefined {
    const exchange = this.#exchange;
    this.#exchange = undefined;
    this.#idleSince = performance.now();
    clearTimeout(exchange?.timer);
    exchange?.signal?.removeEventListener("abort", this.#abort);
    return exchange;
  }
}

/** Gives nothing until the whole head has come. */
function parseHead(bytes: Buffer): Head | undefined {
  const end = bytes.indexOf("\r\n\r\n");
  if (end < 0) return undefined;
  const text = bytes.toString("latin1", 0, end);
  const status = Number(/^HTTP\/1\.1 (\d{3})/.exec(text)?.[1]);
  const length = status === 204 ? 0 : Number(/^content-length: *(\d+)/im.exec(text)?.[1]);
  if (Number.isNaN(status + length)) throw new Error("the response is not HTTP/1.1 with a Content-Length");
  return {
    status,
    retryAfter: /^retry-after: *(\d+)/im.exec(text)?.[1],
    keepsAlive: !/^connection: *close/im.test(text),
    bodyStart: end + 4,
    bodyEnd: end + 4 + length,
  };
}
