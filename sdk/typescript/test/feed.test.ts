import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, CursorExpiredError, Runtime, tool } from "abide-sdk";

import { call, echo, gate, test, toolNames } from "./support/fixture.js";
import { TOKEN, startProxy, startServer } from "./support/server.js";

test("the feed reconnects with no gap or repeat, and takes a cursor or a session", async (fixture) => {
  const { url } = await startServer(fixture, ["Hi"]);
  const proxy = await startProxy(fixture, url);
  const direct = new Client(url, TOKEN);
  const stop = new AbortController();
  const { signal } = stop;
  const feed = new Client(proxy.url, TOKEN).feed({ signal });
  const ids = [];
  for (const id of ["a", "b", "c"]) {
    await direct.session(id).run("Go");
    const { value: notice } = await feed.next();
    assert(notice?.type === "prompt.ended");
    assert.deepEqual([notice.session, notice.status], [id, "completed"]);
    ids.push(notice.id);
    proxy.cut();
  }
  assert.equal((await direct.feed({ after: ids[0], signal }).next()).value?.session, "b");
  assert.equal((await direct.feed({ session: "c", signal }).next()).value?.session, "c");
  const waiting = feed.next();
  stop.abort();
  await assert.rejects(waiting, { name: "AbortError" });
});

test("a quiet feed outlives cuts that are further apart than retryMs", async (fixture) => {
  const { url } = await startServer(fixture, ["Hi"]);
  let connections = 0;
  const proxy = await startProxy(fixture, url, () => {
    connections += 1;
    return "pass";
  });
  const feed = new Client(proxy.url, TOKEN, { retryMs: 500 }).feed();
  const first = feed.next();
  for (const count of [1, 2]) {
    await fixture.until(() => connections === count);
    await sleep(2_000);
    proxy.cut();
  }
  await new Client(url, TOKEN).session("s1").run("Go");
  assert.equal((await first).value?.session, "s1");
  await feed.return();
});

test("a cursor from another database is a CursorExpiredError", async (fixture) => {
  const { runtime } = await fixture.start([]);
  const error = await runtime
    .feed({ after: "999" })
    .next()
    .catch((error: unknown) => error);
  assert(error instanceof CursorExpiredError);
  assert.deepEqual([error.status, error.type], [410, "cursor-expired"]);
});

test("waiting for a request does not poll, and closes its stream", async (fixture) => {
  const mayCall = gate();
  const { url } = await startServer(fixture, [() => mayCall.opened.then(() => call("work")), echo]);
  let listings = 0;
  let openFeeds = 0;
  const proxy = await startProxy(fixture, url, (incoming, response) => {
    if (incoming.url?.startsWith("/v1/requests")) listings += 1;
    if (incoming.url?.startsWith("/v1/feed")) {
      openFeeds += 1;
      response.on("close", () => (openFeeds -= 1));
    }
    return "pass";
  });
  const tools = [tool({ name: "work", needsApproval: true, run: () => "ran" })];
  const session = fixture.own(Runtime.connect(proxy.url, TOKEN, { tools })).session("s1");
  await session.prompt("Go");
  const waiting = session.waitForRequest();
  await fixture.until(() => listings > 0 && openFeeds > 0);
  await sleep(500);
  mayCall.open();
  assert.equal((await waiting).kind, "approval");
  assert.equal(listings, 2);
  await fixture.until(() => openFeeds === 0);
});

test("a wait on a sub-agent's own session hears of its request", async (fixture) => {
  const lookup = tool({ name: "lookup", needsApproval: true, run: () => "found it" });
  const mayCallAgain = gate();
  const { runtime, session } = await fixture.start(
    [
      (request) => (toolNames(request).includes("research") ? call("research", { prompt: "tea" }) : call("lookup")),
      () => mayCallAgain.opened.then(() => call("lookup")),
    ],
    { tools: [lookup], subagents: [{ name: "research", tools: [lookup] }] },
  );
  await session.prompt("Go");
  const first = await session.waitForRequest();
  await runtime.answer(first.id, { type: "allow" });

  const waiting = runtime.session(first.session).waitForRequest();
  await sleep(200);
  mayCallAgain.open();
  assert.notEqual((await waiting).id, first.id);
});
