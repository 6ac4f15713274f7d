import assert from "node:assert/strict";

import { type InputRequest, type Session, type ToolContext, type Verdict, tool } from "abide-sdk";
import { z } from "zod";

import { call, echo, gate, test } from "./support/fixture.js";

const input = z.object({ kind: z.string(), cents: z.number().default(5) });
const script = [(request: Parameters<typeof echo>[0]) => call("work", { kind: echo(request) }), echo];
const never = () => new Promise<never>(() => {});

/** Runs a prompt, allows all that it asks for, and returns what the model read with those requests. */
async function runAllowing(session: Session, text: string) {
  const asked: InputRequest[] = [];
  const outcome = await session.run(text, {
    onRequest: (request) => {
      asked.push(request);
      return { type: "allow" };
    },
  });
  return { text: outcome.text, asked };
}

async function logOf(session: Session): Promise<string> {
  const events = [];
  for await (const event of session.log()) events.push(event);
  return JSON.stringify(events);
}

test("a guard before a call allows, asks or denies, and fails closed", async (fixture) => {
  const ran: string[] = [];
  const work = tool({
    name: "work",
    input,
    guardTimeoutMs: 50,
    beforeCall: ({ kind, cents }, { attributes }) => {
      if (kind === "throws") throw new Error("the policy is unreachable");
      if (kind === "hangs") return never();
      const verdicts: Record<string, Verdict> = {
        fine: "allow",
        large: { verdict: "ask", reason: `${cents} cents is a lot` },
        blocked: { verdict: "deny", reason: `${attributes.customer} is blocked` },
      };
      return verdicts[kind] as Verdict;
    },
    run: ({ kind }) => ran.push(kind),
  });
  const errors: Error[] = [];
  const { runtime } = await fixture.start(script, { tools: [work], onError: (error) => errors.push(error) });
  const run = (kind: string) => runAllowing(runtime.session(kind, { attributes: { customer: "ada" } }), kind);

  assert.deepEqual(await run("fine"), { text: "1", asked: [] });
  assert.match(JSON.stringify((await run("large")).asked), /5 cents is a lot/);
  assert.match((await run("blocked")).text, /ada is blocked/);
  const failures = { throws: /policy is unreachable/, hangs: /took over 50 ms/, silent: /did not say allow/ };
  for (const [kind, cause] of Object.entries(failures)) {
    assert.match((await run(kind)).text, /a guard has failed/);
    assert.doesNotMatch(await logOf(runtime.session(kind)), cause);
    assert.match(errors.pop()?.message ?? "", cause);
  }
  assert.deepEqual(ran, ["fine", "large"]);
});

test("the model reads why the arguments of a guarded call are invalid", async (fixture) => {
  const known = input.refine(({ kind }) => kind !== "odd", "no such kind");
  const work = tool({ name: "work", input: known, beforeCall: () => "allow", run: () => "ran" });
  const { session } = await fixture.start(script, { tools: [work] });
  assert.match((await session.run("odd")).text, /no such kind/);
});

for (const needsApproval of [true, () => true]) {
  test(`the stricter of a guard and a needsApproval ${typeof needsApproval} wins`, async (fixture) => {
    const beforeCall = ({ kind }: { kind: string }) => kind as Verdict;
    const work = tool({ name: "work", input, needsApproval, beforeCall, run: () => "ran" });
    const { runtime } = await fixture.start(script, { tools: [work] });
    const allowed = await runAllowing(runtime.session(), "allow");
    assert.deepEqual([allowed.text, allowed.asked.length], ["ran", 1]);
    const denied = await runAllowing(runtime.session(), "deny");
    assert.notEqual(denied.text, "ran");
    assert.deepEqual(denied.asked, []);
  });
}

test("a guard after a call rewrites or withholds the result, and none of it is stored", async (fixture) => {
  const work = tool({
    name: "work",
    input,
    guardTimeoutMs: 50,
    run: ({ kind }) => {
      if (kind === "error") throw new Error("card-secret was declined");
      return { card: "card-secret" };
    },
    afterCall: ({ text, isError }, { sessionId }) => {
      if (sessionId === "throws") throw new Error(`cannot check ${text}`);
      if (sessionId === "hangs") return never();
      if (sessionId === "silent") return undefined as never;
      if (sessionId === "refused") return { text: "not for you", isError: true };
      return `${isError} ${text.replace("card-secret", "[card]")}`;
    },
  });
  const errors: Error[] = [];
  const { runtime } = await fixture.start(script, { tools: [work], onError: (error) => errors.push(error) });
  const expected = {
    output: /^false {"card":"\[card\]"}$/,
    error: /true \[card\] was declined/,
    refused: /not for you/,
    throws: /withheld/,
    hangs: /withheld/,
    silent: /withheld/,
  };
  for (const [kind, text] of Object.entries(expected)) {
    const session = runtime.session(kind);
    assert.match((await session.run(kind)).text, text);
    const log = await logOf(session);
    assert.doesNotMatch(log, /card-secret/);
    assert.equal(log.includes("tool.failed"), kind !== "output");
  }
  assert.equal(errors.length, 3);
  assert.throws(() => tool({ name: "late", defers: true, afterCall: () => "", run: () => 1 }), /callback's result/);
});

test("a tool with a guard after it sends no progress", async (fixture) => {
  const [started, mayEnd] = [gate(), gate()];
  const run = (_: unknown, { progress }: ToolContext) => {
    progress("card-secret");
    started.open();
    return mayEnd.opened;
  };
  const tools = [tool({ name: "guarded", afterCall: ({ text }) => text, run }), tool({ name: "plain", run })];
  const { runtime } = await fixture.start([(request) => call(echo(request)), "Done"], { tools });
  const guarded = await runtime.session("guarded").prompt("guarded");
  await started.opened;
  // This call is claimed later, so its progress shows that the first call's heartbeat has gone out.
  const plain = await runtime.session("plain").prompt("plain");
  for await (const frame of plain.events()) if (frame.type === "session.next.tool.progress.1") break;
  mayEnd.open();
  await guarded.outcome();
  assert.doesNotMatch(await logOf(runtime.session("guarded")), /card-secret/);
});

test("approveEachCall refuses an approval for the whole session", async (fixture) => {
  const work = tool({ name: "work", needsApproval: true, approveEachCall: true, run: () => "ran" });
  const { runtime, session } = await fixture.start([call("work"), echo], { tools: [work] });
  const receipt = await session.prompt("Go");
  const request = await session.waitForRequest();
  assert(request.kind === "approval" && request.once);
  await assert.rejects(runtime.answer(request.id, { type: "allow-session" }), { name: "ApiError" });
  await runtime.answer(request.id, { type: "allow" });
  assert.equal((await receipt.outcome()).text, "ran");
});
