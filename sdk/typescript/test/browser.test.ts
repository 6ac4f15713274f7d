import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, resolve } from "node:path";

import { Runtime, tool } from "abide-sdk";
import { chromium } from "playwright-core";

import { call, echo, test } from "./support/fixture.js";
import { TOKEN, startProxy, startServer } from "./support/server.js";

const PAGE = '<script type="importmap">{"imports": {"abide-sdk/client": "/client/index.js"}}</script>';

function findChromium(): string {
  const name = process.env.CHROMIUM ?? "chromium";
  const found = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => resolve(folder, name))
    .find(existsSync);
  return found ?? assert.fail("install Chromium, or name it in CHROMIUM");
}

test("the client prompts, approves, streams and reconnects in a browser", async (fixture) => {
  const { url } = await startServer(fixture, [call("refund"), echo]);
  const refund = tool({ name: "refund", needsApproval: true, run: () => "Refunded" });
  await fixture
    .own(Runtime.connect(url, TOKEN, { tools: [refund] }))
    .session("s1")
    .open();

  // The page must have the API's origin. It gets only the client's folder, so no other import can work.
  const proxy = await startProxy(fixture, url, ({ url: path = "" }, response) => {
    const file = /^\/client\/([\w-]+\.js)$/.exec(path)?.[1];
    if (file) {
      const source = readFileSync(new URL(file, import.meta.resolve("abide-sdk/client")));
      response.writeHead(200, { "content-type": "text/javascript" }).end(source);
    } else if (path === "/") {
      response.writeHead(200, { "content-type": "text/html" }).end(PAGE);
    }
    return response.headersSent ? "handled" : "pass";
  });
  const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
  fixture.onEnd(() => browser.close());
  const page = await browser.newPage();
  await page.exposeFunction("cutConnections", proxy.cut);
  await page.goto(proxy.url);

  const seen = await page.evaluate(async (token) => {
    const { ApiError, Client } = await import("abide-sdk/client");
    const client = new Client(location.origin, token);
    const session = client.session("s1");
    const receipt = await session.prompt("Refund order 7");
    const seqs: number[] = [];
    for await (const frame of receipt.events()) {
      if ("seq" in frame) seqs.push(frame.seq);
      if (frame.type !== "session.next.permission.requested.1") continue;
      await Reflect.get(window, "cutConnections")();
      await client.answer(frame.data.id, { type: "allow" });
    }
    const missing = await client
      .session("nobody")
      .info()
      .catch((error) => error instanceof ApiError && error.type);
    const hasNoGap = seqs.every((seq, index) => seq - index === seqs[0]);
    const notices: string[] = [];
    for await (const { type } of client.feed({ session: "s1" })) {
      notices.push(type);
      if (type === "prompt.ended") break;
    }
    return { text: (await receipt.outcome()).text, hasNoGap, missing, notices };
  }, TOKEN);

  const notices = ["request.opened", "request.closed", "prompt.ended"];
  assert.deepEqual(seen, { text: "Refunded", hasNoGap: true, missing: "not-found", notices });
  assert.equal(proxy.streams(), 3);
});
