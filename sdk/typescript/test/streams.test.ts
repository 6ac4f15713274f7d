import assert from "node:assert/strict";

import { Client, tool } from "abide-sdk";

import { call, gate, serverPid, test } from "./support/fixture.js";
import { TOKEN, startProxy, startServer } from "./support/server.js";

test("text has no gap when deltas are lost with a connection", async (fixture) => {
  const [following, wasCut, reconnected] = [gate(), gate(), gate()];
  async function* speak() {
    await following.opened;
    yield "Grüße 😀 ";
    await wasCut.opened;
    yield "missed ";
    await reconnected.opened;
    yield "end";
  }
  const { url } = await startServer(fixture, [{ text: speak() }]);
  let link: "up" | "down" | "restored" = "up";
  const proxy = await startProxy(fixture, url, (_, response) => {
    if (link === "restored") reconnected.open();
    if (link !== "down") return "pass";
    response.destroy();
    return "handled";
  });
  const direct = new Client(url, TOKEN).session("s1");
  await direct.open();
  // The model speaks only once both streams are live, and the link is down until the server has sent a delta.
  const live = direct.events();
  while ((await live.next()).value?.type !== "caught-up");
  const receipt = await new Client(proxy.url, TOKEN).session("s1").prompt("Go");
  const text = receipt.streamText();
  const first = text.next();
  await fixture.until(() => proxy.streams() === 1);
  following.open();

  assert.equal((await first).value, "Grüße 😀 ");
  link = "down";
  proxy.cut();
  wasCut.open();
  for await (const frame of live) if (frame.type === "text.delta" && frame.text === "missed ") break;
  link = "restored";
  let rest = "";
  for await (const piece of text) rest += piece;
  assert.equal(rest, "missed end");
});

test("events have no gap or repeat across a restart of the server", async (fixture) => {
  const restarting = gate<unknown>();
  const wait = tool({ name: "wait", run: () => restarting.opened });
  const { runtime, session } = await fixture.start([call("wait"), "Done"], { tools: [wait], onError: restarting.open });
  await session.prompt("Go");

  const seqs: number[] = [];
  for await (const frame of session.events()) {
    if ("seq" in frame) seqs.push(frame.seq);
    if (frame.type === "session.next.tool.claimed.1") process.kill(serverPid(runtime), "SIGKILL");
    if (frame.type === "session.next.turn.ended.1") break;
  }
  assert.deepEqual(
    seqs,
    Array.from({ length: (await session.info()).head + 1 }, (_, seq) => seq),
  );
  const stored = [];
  for await (const { seq } of session.log()) stored.push(seq);
  assert.deepEqual(stored, seqs);
});

test("a stream of a deleted session ends with a typed error", async (fixture) => {
  const { session } = await fixture.start([]);
  await session.open();
  await assert.rejects(
    async () => {
      for await (const frame of session.events()) if (frame.type === "caught-up") await session.delete();
    },
    { name: "ApiError", type: "not-found" },
  );
});
