import assert from "node:assert/strict";
import { once } from "node:events";

import { tool } from "abide-sdk";
import { z } from "zod";

import { call, echo, gate, test } from "./support/fixture.js";

function blockEventLoop(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

test("a tool gets its parsed input and its context, and the model gets its schema and result", async (fixture) => {
  const refund = tool({
    name: "refund",
    description: "Refund an order.",
    input: z.object({ order: z.number(), currency: z.string().default("USD") }),
    run: ({ order, currency }, { sessionId, attributes }) => ({
      order: order.toFixed(),
      currency,
      sessionId,
      attributes,
    }),
  });
  const { model, runtime } = await fixture.start([call("refund", { order: 7 }), echo], { tools: [refund] });
  const outcome = await runtime.session("ticket", { attributes: { user: "ada" } }).run("Go");

  assert.deepEqual(JSON.parse(outcome.text), {
    order: "7",
    currency: "USD",
    sessionId: "ticket",
    attributes: { user: "ada" },
  });
  const offered = model.requests[0]?.tools?.[0]?.function;
  assert.equal(offered?.description, "Refund an order.");
  assert.deepEqual(offered.parameters.required, ["order"]);
});

test("whatever goes wrong in a tool becomes its result", async (fixture) => {
  const even = z.object({ n: z.number().refine((n) => n % 2 === 0, "must be even") });
  const cases = [
    [tool({ name: "throws", run: () => Promise.reject(new Error("no such order")) }), /no such order/],
    [tool({ name: "refined", input: even, run: () => "ran" }), /n: must be even/],
    [tool({ name: "bigint", run: () => 1n }), /ran, but its result cannot be sent/],
    [tool({ name: "huge", run: () => "x".repeat(5 << 20) }), /over 4 MiB/],
    [tool({ name: "surrogate", run: () => "a😀".slice(0, 2) }), /^a\uFFFD$/],
    [tool({ name: "undeclared", run: (_, { defer }) => defer() }), /ran, but its result was refused/],
  ] as const;
  const { runtime } = await fixture.start([(request) => call(echo(request), { n: 1 }), echo], {
    tools: cases.map(([it]) => it),
  });
  for (const [{ name }, expected] of cases) assert.match((await runtime.session().run(name)).text, expected);
});

test("heartbeats go on while a tool blocks the event loop for several leases", async (fixture) => {
  const block = tool({
    name: "block",
    run: (_, { progress }) => {
      progress("halfway");
      blockEventLoop(3_000);
      return "finished";
    },
  });
  const { session } = await fixture.start([call("block"), echo], { tools: [block], leaseMs: 1_000 });
  const receipt = await session.prompt("Go");
  assert.equal((await receipt.outcome()).text, "finished");

  const progress = [];
  for await (const frame of receipt.events()) {
    if (frame.type === "session.next.tool.progress.1") progress.push(frame.data.text);
  }
  assert.deepEqual(progress, ["halfway"]);
});

test("an interrupt aborts the tool's signal, and ends the prompt", async (fixture) => {
  const started = gate<AbortSignal>();
  const hang = tool({ name: "hang", run: (_, { signal }) => new Promise(() => started.open(signal)) });
  const { session } = await fixture.start([call("hang")], { tools: [hang], leaseMs: 2_000 });
  const receipt = await session.prompt("Go");
  const aborted = once(await started.opened, "abort");
  await session.interrupt();
  await aborted;
  assert.equal((await receipt.outcome()).status, "interrupted");
});

test("a blocking tool sees its timeout, and a call that timed out behind it never starts", async (fixture) => {
  let runs = 0;
  const spin = tool({
    name: "spin",
    timeoutMs: 2_000,
    run: (_, context) => {
      runs += 1;
      const hangLimit = performance.now() + 30_000;
      while (!context.cancelled && performance.now() < hangLimit) blockEventLoop(10);
      assert(context.cancelled);
      // The other call's heartbeat must have time to bring the same news.
      blockEventLoop(1_000);
    },
  });
  const script = [{ calls: [{ name: "spin" }, { name: "spin" }] }, echo];
  const { session } = await fixture.start(script, { tools: [spin], leaseMs: 1_000 });
  assert.match((await session.run("Go")).text, /time/);
  assert.equal(runs, 1);
});

test("no more tools run at once than the concurrency", async (fixture) => {
  const [full, release] = [gate(), gate()];
  let running = 0;
  let most = 0;
  const work = tool({
    name: "work",
    run: async () => {
      most = Math.max(most, ++running);
      if (running === 2) full.open();
      await release.opened;
      running -= 1;
    },
  });
  const calls = Array.from({ length: 6 }, () => ({ name: "work" }));
  const { model, session } = await fixture.start([{ calls }, "Done"], { tools: [work], concurrency: 2 });
  const receipt = await session.prompt("Go");
  await full.opened;
  await fixture.until(async () => (await session.info()).reason?.type === "no-worker");
  release.open();
  await receipt.outcome();
  assert.equal(most, 2);
  assert.equal(model.requests[1]?.messages.filter(({ role }) => role === "tool").length, 6);
});

test("a deferred call gets its result from a callback, once", async (fixture) => {
  const submitted = gate<string>();
  const submit = tool({
    name: "submit",
    defers: true,
    run: (_, { idempotencyKey, defer }) => {
      submitted.open(idempotencyKey);
      return defer({ timeoutMs: 60_000 });
    },
  });
  const { runtime, session } = await fixture.start([call("submit"), echo], { tools: [submit] });
  const receipt = await session.prompt("Go");
  const key = await submitted.opened;
  await fixture.until(async () => (await session.info()).reason?.type === "callback");

  await runtime.resolve(key, { output: { rows: 9 } });
  assert.equal((await receipt.outcome()).text, '{"rows":9}');
  await assert.rejects(runtime.resolve(key, { error: "late" }), { name: "ApiError", type: "result-conflict" });
});
