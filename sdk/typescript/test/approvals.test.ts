import assert from "node:assert/strict";

import { type InputRequest, tool } from "abide-sdk";
import { z } from "zod";

import { call, echo, test, toolNames } from "./support/fixture.js";

test("a call that needs approval runs only once it is allowed", async (fixture) => {
  let runs = 0;
  const refund = tool({ name: "refund", needsApproval: true, run: () => `run ${++runs}` });
  const { runtime, session } = await fixture.start([call("refund"), echo], { tools: [refund] });
  const receipt = await session.prompt("Go");
  const request = await session.waitForRequest();
  assert.deepEqual(await runtime.requests(), [request]);
  assert.equal(runs, 0);

  await runtime.answer(request.id, { type: "allow" });
  assert.equal((await receipt.outcome()).text, "run 1");
  await assert.rejects(runtime.answer(request.id, { type: "deny" }), { type: "answer-conflict" });
});

test("a predicate decides by the arguments, and fails closed", async (fixture) => {
  const refunded: string[] = [];
  const refund = tool({
    name: "refund",
    input: z.object({ size: z.string() }),
    guardTimeoutMs: 50,
    needsApproval: async ({ size }) => {
      if (size === "hangs") await new Promise(() => {});
      if (size === "broken") throw new Error("the policy is unreachable");
      return { small: false, large: true }[size] as boolean;
    },
    run: ({ size }) => refunded.push(size),
  });
  const errors: Error[] = [];
  const { runtime } = await fixture.start([(request) => call("refund", { size: echo(request) }), echo], {
    tools: [refund],
    onError: (error) => errors.push(error),
  });
  const run = async (size: string) => {
    const outcome = await runtime
      .session()
      .run(size, { onRequest: () => ({ type: "deny", reason: "a person said no" }) });
    return outcome.text;
  };

  assert.equal(await run("small"), "1");
  assert.match(await run("large"), /a person said no/);
  assert.match(await run("undecided"), /a person said no/);
  assert.match(await run("broken"), /a guard has failed/);
  assert.match(await run("hangs"), /a guard has failed/);
  assert.match(errors.join(), /the policy is unreachable.*took over 50 ms/);
  assert.deepEqual(refunded, ["small"]);
});

test("a handler that throws fails the wait, and leaves the request pending", async (fixture) => {
  const refund = tool({ name: "refund", needsApproval: true, run: () => "ran" });
  const { session } = await fixture.start([call("refund")], { tools: [refund] });
  await assert.rejects(session.run("Go", { onRequest: () => Promise.reject(new Error("no terminal")) }), /no terminal/);
  assert.equal((await session.requests()).length, 1);
});

test("a handler that returns no answer of the right form is told what to return", async (fixture) => {
  const refund = tool({ name: "refund", needsApproval: true, run: () => "ran" });
  const { session } = await fixture.start([call("refund")], { tools: [refund] });
  for (const returned of [true, false, "allow", {}]) {
    const running = session.run("Go", { id: "p", onRequest: () => returned as never });
    await assert.rejects(running, { name: "TypeError", message: /onRequest must return .*\{ type: "allow" \}/ });
  }
  assert.equal((await session.requests()).length, 1);
});

test("a question is answered with text", async (fixture) => {
  const { session } = await fixture.start([call("question", { question: "Which order?" }), echo], { agent: "default" });
  const onRequest = (request: InputRequest) => {
    assert(request.kind === "question");
    return { type: "text", text: `${request.text} Seven.` } as const;
  };
  assert.match((await session.run("Go", { onRequest })).text, /Which order\? Seven\./);
});

test("a sub-agent runs its tools here, and its approvals reach the root", async (fixture) => {
  const lookup = tool({ name: "lookup", needsApproval: true, run: () => "found it" });
  const research = {
    name: "research",
    system: "You research.",
    tools: [lookup],
    input: z.object({ topic: z.string() }),
  };
  const { session } = await fixture.start(
    [
      (request) => (toolNames(request).includes("research") ? call("research", { topic: "tea" }) : call("lookup")),
      echo,
    ],
    { tools: [lookup], subagents: [research] },
  );
  const askers: string[] = [];
  const outcome = await session.run("Go", {
    onRequest: (request) => {
      askers.push(request.session);
      return { type: "allow" };
    },
  });

  assert.match(outcome.text, /found it/);
  assert.equal(askers.length, 1);
  assert.deepEqual(
    (await session.children()).map(({ id }) => id),
    askers,
  );
});
