// The transport for a shared server. `fetch` costs several times the CPU of `node:http` for each request.

import http from "node:http";
import { createRequire } from "node:module";

import type { HttpRequest, HttpResponse } from "../client/transport.js";

/** Less than the 75 s after which the server closes an idle connection. */
const IDLE_MS = 50_000;

interface Origin {
  url: string;
  hostname: string;
  port: string;
  protocol: string;
  prefix: string;
  agent: http.Agent;
}

/** Keep-alive connections to one server. */
export class HttpPool {
  #origin: Origin | undefined;

  readonly send = (request: HttpRequest): Promise<HttpResponse> =>
    new Promise((resolve, reject) => {
      const { method, headers, body, signal, timeoutMs } = request;
      const { hostname, port, protocol, prefix, agent } = this.#originOf(request.baseUrl);
      const outgoing = http.request({ hostname, port, protocol, agent, method, headers, path: prefix + request.path });
      const abort = () => outgoing.destroy(new Error("aborted"));
      const timer = setTimeout(() => outgoing.destroy(new Error("timed out")), timeoutMs);
      signal?.addEventListener("abort", abort);
      outgoing.on("close", () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      });
      outgoing.on("error", reject);
      outgoing.on("response", (incoming) => {
        const chunks: Buffer[] = [];
        incoming.on("data", (chunk: Buffer) => chunks.push(chunk));
        incoming.on("error", reject);
        incoming.on("end", () => {
          const status = incoming.statusCode ?? 0;
          resolve({ status, retryAfter: incoming.headers["retry-after"], body: Buffer.concat(chunks).toString() });
        });
      });
      outgoing.end(body);
    });

  close(): void {
    this.#origin?.agent.destroy();
  }

  #originOf(url: string): Origin {
    if (this.#origin?.url === url) return this.#origin;
    this.close();
    const { hostname, port, protocol, pathname } = new URL(url);
    // Loading TLS takes time, so it is loaded only when it is needed.
    const { Agent } = protocol === "https:" ? (createRequire(import.meta.url)("node:https") as typeof http) : http;
    const agent = new Agent({ keepAlive: true, timeout: IDLE_MS });
    const prefix = pathname.replace(/\/$/, "");
    this.#origin = { url, hostname: hostname.replace(/^\[|\]$/g, ""), port, protocol, prefix, agent };
    return this.#origin;
  }
}
