import assert from "node:assert/strict";

import { OutputError, PromptError, tool } from "abide-sdk";
import { z } from "zod";

import { call, echo, gate, test } from "./support/fixture.js";

test("a prompt's id makes it run once", async (fixture) => {
  const { model, session } = await fixture.start(["Hello"]);
  const first = await session.run("Hi", { id: "mail:1@inbox" });
  assert.deepEqual(await session.run("Hi", { id: "mail:1@inbox" }), first);
  assert.equal(model.requests.length, 1);
  await assert.rejects(session.run("Other", { id: "mail:1@inbox" }), {
    name: "ApiError",
    type: "prompt-conflict",
    status: 409,
  });
});

test("typed output is parsed by its schema", async (fixture) => {
  const { runtime } = await fixture.start(['{"urgent": true, "due": "2030-01-31"}']);
  const output = z.object({ urgent: z.boolean(), due: z.string().transform((text) => new Date(text)) });
  const { value } = await runtime.session().run("Triage", { output });
  assert.equal(value.urgent, true);
  assert.equal(value.due.getUTCFullYear(), 2030);
  await assert.rejects(
    runtime.session().run("Triage", { output: output.refine(({ urgent }) => !urgent) }),
    OutputError,
  );
});

test("a prompt steers the running turn, and a queued one waits or is cancelled", async (fixture) => {
  const [started, release] = [gate(), gate()];
  const wait = tool({
    name: "wait",
    run: () => {
      started.open();
      return release.opened;
    },
  });
  const { session } = await fixture.start([call("wait"), echo, echo], { tools: [wait] });
  const first = await session.prompt("Go");
  await started.opened;
  const queued = await session.prompt("Later", { delivery: "queue" });
  const cancelled = await session.prompt("Never", { at: new Date(Date.now() + 3_600_000) });
  await session.prompt("Turn left");
  await cancelled.cancel();
  release.open();

  assert.match((await first.outcome()).text, /Turn left/);
  const pieces = [];
  for await (const piece of queued.streamText()) pieces.push(piece);
  assert.equal(pieces.join(""), "Later");
  await assert.rejects(cancelled.streamText().next(), { name: "PromptError", message: /cancelled/ });
  assert.equal((await cancelled.events().next()).value?.type, "session.next.prompt.cancelled.1");
});

test("a failed prompt throws its failure, and can be retried", async (fixture) => {
  let isBroken = true;
  const { session } = await fixture.start(() => (isBroken ? { status: 401, error: "bad key" } : "Hello"));
  await assert.rejects(
    session.run("Hi"),
    (error) => error instanceof PromptError && error.outcome.error?.type === "auth",
  );
  isBroken = false;
  const pieces = [];
  for await (const piece of (await session.retry()).streamText()) pieces.push(piece);
  assert.equal(pieces.join(""), "Hello");
});

test("the text of a failed prompt throws, and its outcome is returned", async (fixture) => {
  const { session } = await fixture.start([{ status: 401, error: "bad key" }]);
  const receipt = await session.prompt("Hi", { output: z.object({ urgent: z.boolean() }) });
  await assert.rejects(receipt.streamText().next(), { name: "PromptError", message: /bad key/ });
  const { status, error, value } = await receipt.outcome();
  assert.deepEqual([status, error?.type, value], ["failed", "auth", null]);
});

test("a retry or a look at the next request creates no session", async (fixture) => {
  const { session } = await fixture.start([]);
  await assert.rejects(session.retry(), { type: "not-found" });
  await assert.rejects(session.nextRequest(), { type: "not-found" });
  await assert.rejects(session.info(), { type: "not-found" });
});

test("a script that runs out fails the prompt, and says so", async (fixture) => {
  const { session } = await fixture.start([]);
  await assert.rejects(session.run("Hi"), { name: "PromptError", message: /it has 0 replies/ });
});

test("a signal ends the wait, and not the prompt", async (fixture) => {
  const controller = new AbortController();
  const answer = gate<string>();
  const { session } = await fixture.start(() => {
    controller.abort(new Error("enough"));
    return answer.opened;
  });
  await assert.rejects(session.run("Hi", { id: "p1", signal: controller.signal }), /enough/);
  answer.open("Hello");
  assert.equal((await session.run("Hi", { id: "p1" })).text, "Hello");
});

test("history is read across pages, and a session can be forked, listed and deleted", async (fixture) => {
  const { runtime, session } = await fixture.start(["One", "Two"]);
  await session.run("First");
  await session.run("Second");
  const history = await session.messages({ limit: 1 });
  assert.deepEqual(
    history.map(({ type }) => type),
    ["user", "assistant", "user", "assistant"],
  );

  const fork = await session.fork({ id: "copy", at: history[1]?.seq });
  assert.equal((await fork.messages()).length, 2);
  await session.delete();
  await assert.rejects(session.info(), { type: "not-found" });
  const ids = [];
  for await (const { id } of runtime.sessions()) ids.push(id);
  assert.deepEqual(ids, ["copy"]);
  await assert.rejects(fork.receipt(".."), TypeError);
});

test("texts that span many reads of a socket arrive whole, also side by side", async (fixture) => {
  const { runtime } = await fixture.start([echo]);
  const texts = ["ü😀", "語x"].map((piece) => piece.repeat(40_000));
  const outcomes = await Promise.all(texts.map((text) => runtime.session().run(text)));
  assert(outcomes.every((outcome, index) => outcome.text === texts[index]));
});

test("sessions are listed by attribute", async (fixture) => {
  const { runtime } = await fixture.start([]);
  for (const customer of ["ada", "bob"]) await runtime.session(customer, { attributes: { customer } }).open();
  const ids = [];
  for await (const { id } of runtime.sessions({ attribute: "customer:ada" })) ids.push(id);
  assert.deepEqual(ids, ["ada"]);
});

test("a schedule is set, replaced, listed and removed", async (fixture) => {
  const { session } = await fixture.start([]);
  await session.setSchedule("report", { cron: "0 9 1 1 *", text: "Report" });
  const schedule = await session.setSchedule("report", { cron: "0 9 29 2 *", timezone: "Europe/Paris", text: "Leap" });
  assert.equal(schedule.timezone, "Europe/Paris");
  assert.deepEqual(await session.schedules(), [schedule]);
  await session.removeSchedule("report");
  assert.deepEqual(await session.schedules(), []);
});
