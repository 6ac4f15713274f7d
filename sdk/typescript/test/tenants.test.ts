import assert from "node:assert/strict";

import { type Client, Runtime, tool } from "abide-sdk";

import { PRICED, call, echo, gate, test } from "./support/fixture.js";
import { scopedToken, startServer } from "./support/server.js";

const whose = tool({ name: "whose", needsApproval: true, run: (_, { tenant }) => `of ${tenant}` });
const onRequest = () => ({ type: "allow" }) as const;

async function sessionIds(client: Client): Promise<string[]> {
  const ids = [];
  for await (const { id } of client.sessions()) ids.push(id);
  return ids;
}

test("one runtime serves many tenants, and a view sees only its own", async (fixture) => {
  const { runtime } = await fixture.start([call("whose"), echo], { tools: [whose], config: fixture.config(PRICED) });
  const [acme, zeta] = [runtime.tenant("acme"), runtime.tenant("zeta")];
  const receipt = await acme.session("s1").prompt("Go");
  const request = await acme.session("s1").waitForRequest();
  assert.deepEqual([await acme.requests(), await zeta.requests(), await runtime.requests()], [[request], [], []]);
  assert.deepEqual([await sessionIds(acme), await sessionIds(zeta), await sessionIds(runtime)], [["s1"], [], []]);
  await acme.answer(request.id, { type: "allow" });

  assert.equal((await receipt.outcome()).text, "of acme");
  assert.equal((await zeta.session("s1").run("Go", { onRequest })).text, "of zeta");
  assert.equal((await runtime.session("s1").run("Go", { onRequest })).text, "of null");
  assert.equal((await zeta.feed().next()).value?.tenant, "zeta");
  assert.equal((await runtime.tenant(null).feed().next()).value?.tenant, null);
  assert.deepEqual(
    (await zeta.usage({ by: "tenant" })).map(({ key }) => key),
    ["zeta"],
  );
  assert.equal((await runtime.usage({ by: "tenant" })).length, 3);
  for (const name of ["", undefined]) assert.throws(() => runtime.tenant(name as string), TypeError);
});

test("a tenant's call gets its heartbeats, its deferral and its callback", async (fixture) => {
  const submitted = gate<{ key: string; tenant: string | null }>();
  const progressSeen = gate();
  const submit = tool({
    name: "submit",
    defers: true,
    run: async (_, { idempotencyKey, tenant, progress, defer }) => {
      progress("submitting");
      await progressSeen.opened;
      submitted.open({ key: idempotencyKey, tenant });
      return defer();
    },
  });
  const { runtime } = await fixture.start([call("submit"), echo], { tools: [submit] });
  const session = runtime.tenant("acme").session("s1");
  const receipt = await session.prompt("Go");
  for await (const frame of receipt.events()) if (frame.type === "session.next.tool.progress.1") break;
  progressSeen.open();
  const { key, tenant } = await submitted.opened;
  await fixture.until(async () => (await session.info()).reason?.type === "callback");
  await runtime.tenant(tenant).resolve(key, { output: "accepted" });
  assert.equal((await receipt.outcome()).text, "accepted");
});

test("scoped tokens define, work and chat, each with only its own scope", async (fixture) => {
  const { url } = await startServer(fixture, [call("whose"), echo]);
  const connect = (scope: string, options = {}) =>
    fixture.own(Runtime.connect(url, scopedToken({ scope, tenant: "acme" }), options));
  await connect("manage", { tools: [whose], concurrency: 0 })
    .session("s1")
    .open();
  const stop = new AbortController();
  const serving = connect("work", { tools: [whose] }).serve({ signal: stop.signal });

  const token = scopedToken({ scope: "read prompt answer", tenant: "acme", session: "s1" });
  const chat = fixture.own(Runtime.connect(url, token));
  assert.equal((await chat.session("s1").run("Go", { onRequest })).text, "of acme");
  stop.abort();
  await serving;
});

test("without `manage`, a runtime creates plain sessions and never drops a definition", async (fixture) => {
  const { url } = await startServer(fixture, ["Hi"]);
  const token = scopedToken({ scope: "read prompt", tenant: "acme" });
  const bare = fixture.own(Runtime.connect(url, token));
  assert.equal((await bare.session("s1").run("Go")).text, "Hi");
  await assert.rejects(bare.session("s2", { system: "Be brief." }).open(), { type: "forbidden" });
  const defining = fixture.own(Runtime.connect(url, token, { tools: [whose], concurrency: 0 }));
  await assert.rejects(defining.session("s3").open(), { type: "forbidden" });
  assert.deepEqual(await sessionIds(bare), ["s1"]);
});

test("a spending limit is not retried", async (fixture) => {
  const config = fixture.config(`${PRICED}[tenants.limits]\ndaily_tokens = 1\n`);
  // With no end to the retries, a prompt that was retried would never be refused.
  const { runtime } = await fixture.start(() => "Hi", { config, retryMs: Infinity });
  const session = runtime.tenant("acme").session("s1");
  await session.run("Go");
  await assert.rejects(session.prompt("Again"), { type: "spending-limit", status: 429 });
});
