import assert from "node:assert/strict";

import { type PastMessage, tool } from "abide-sdk";

import { PRICED, call, echo, test } from "./support/fixture.js";

test("fallback models are asked in order", async (fixture) => {
  const { model, session } = await fixture.start(
    (request) => (request.model === "third" ? "Hi" : { status: 503, error: "overloaded" }),
    { fallback: ["openai-chat/second", "openai-chat/third"] },
  );
  assert.equal((await session.run("Go")).text, "Hi");
  assert.deepEqual(
    model.requests.map((request) => request.model),
    ["scripted", "second", "third"],
  );
});

for (const [unit, reason] of [
  ["tokens", "token-budget"],
  ["costMicros", "cost-budget"],
] as const) {
  test(`a budget of ${unit} parks a session until it is raised`, async (fixture) => {
    const tools = [tool({ name: "work", run: () => "worked" })];
    const { runtime } = await fixture.start([call("work"), echo], { tools, config: fixture.config(PRICED) });
    const session = runtime.session("s1", { budget: { [unit]: 1 } });
    const receipt = await session.prompt("Go");
    const { value: notice } = await runtime.feed().next();
    assert.equal(notice?.type === "session.parked" && notice.reason.type, reason);

    await session.setBudget({ [unit]: 1_000_000 });
    assert.equal((await receipt.outcome()).text, "worked");
  });
}

test("usage is totalled by model or by day, within a range", async (fixture) => {
  const { runtime, session } = await fixture.start(["Hi"], { config: fixture.config(PRICED) });
  await session.run("Go");
  const { usage } = await session.info();
  assert(usage.costMicros);
  const [total] = await runtime.usage();
  assert.match(total?.key ?? "", /scripted/);
  assert.equal(total?.costMicros, usage.costMicros);
  assert.match((await runtime.usage({ by: "day", from: new Date(0) }))[0]?.key ?? "", /^\d{4}-\d\d-\d\d$/);
  assert.deepEqual(await runtime.usage({ to: new Date("2020-01-01") }), []);
});

test("a session begins from messages, and shows the very body that it then sends", async (fixture) => {
  const { model, runtime } = await fixture.start(() => "Ada", { system: "Be brief." });
  const messages: PastMessage[] = [
    { role: "user", text: "I am Ada" },
    { role: "assistant", text: "Hello" },
  ];
  const session = await runtime.session("s1", { messages }).open();
  const body = await session.nextRequest("Who am I?");
  assert.equal(model.requests.length, 0);

  await runtime.session("s1", { messages }).run("Who am I?");
  assert.deepEqual(model.requests, [body]);
  assert.deepEqual(
    model.requests[0]?.messages.slice(1).map(({ content }) => content),
    ["I am Ada", "Hello", "Who am I?"],
  );
});

test("a PDF reaches the model, from bytes or from base64", async (fixture) => {
  const { model, runtime } = await fixture.start(["Read"]);
  const bytes = Buffer.from(`%PDF-1.4\n%${"é".repeat(20_000)}\ntrailer\n<<>>\nstartxref\n0\n%%EOF\n`);
  for (const data of [bytes, bytes.toString("base64")]) {
    await runtime.session().run("Read this", { pdfs: [{ name: "terms.pdf", data }] });
    assert(JSON.stringify(model.requests.at(-1)).includes(bytes.toString("base64")));
  }
  const pdfs = [{ name: "terms.pdf", data: Buffer.from("plain text") }];
  await assert.rejects(runtime.session().prompt("Read this", { pdfs }), { name: "ApiError" });
});
