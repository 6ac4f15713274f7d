// A shared server, and a proxy in front of it that can lose what passes through.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, type ServerResponse, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";

import type { Script } from "abide-sdk/testing";

import type { Fixture } from "./fixture.js";

export const TOKEN = "a-token-that-is-only-for-tests";

const SIGNING_KEY = "a-signing-key-that-is-only-for-tests";

/** A token that the servers of `startServer` accept. */
export function scopedToken(
  claims: { scope: string; tenant?: string; session?: string; sub?: string },
  seconds = 3600,
): string {
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const exp = Date.now() / 1000 + seconds;
  const text = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ ...claims, exp })}`;
  return `${text}.${createHmac("sha256", SIGNING_KEY).update(text).digest("base64url")}`;
}

export async function startServer(fixture: Fixture, script: Script) {
  const binary = process.env.ABIDE_BINARY;
  assert(binary, "set ABIDE_BINARY to the abide program");
  const model = await fixture.model(script);
  const args = ["serve", "--listen=127.0.0.1:0", "--grace=0s", `--db=${fixture.database}`];
  const server = spawn(binary, [...args, `--model=${model.options.model}`, `--base-url=${model.options.baseUrl}`], {
    cwd: fixture.folder,
    env: { ABIDE_TOKEN: TOKEN, ABIDE_SIGNING_KEY: SIGNING_KEY, HOME: fixture.folder },
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(server, "exit");
  fixture.onEnd(() => server.kill("SIGKILL") && exited);
  const [line] = await once(createInterface(server.stdout), "line");
  return { model, url: String(line).replace("listening on ", "") };
}

/** `lose` passes a request on and drops the response. `handled` means that the rule has answered. */
type Rule = (incoming: IncomingMessage, response: ServerResponse) => "pass" | "lose" | "handled";

export async function startProxy(fixture: Fixture, target: string, rule: Rule = () => "pass") {
  let streams = 0;
  const proxy = createServer((incoming, response) => {
    const action = rule(incoming, response);
    if (action === "handled") return;
    const { method, headers } = incoming;
    const upstream = request(target + incoming.url, { method, headers, agent: false }, (reply) => {
      if (action === "lose") return void response.destroy();
      if (reply.headers["content-type"] === "text/event-stream") reply.once("data", () => (streams += 1));
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      pipeline(reply, response, () => upstream.destroy());
    });
    upstream.on("error", () => response.destroy());
    response.on("close", () => upstream.destroy());
    incoming.pipe(upstream);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const cut = () => proxy.closeAllConnections();
  fixture.onEnd(() => proxy.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`, cut, streams: () => streams };
}
