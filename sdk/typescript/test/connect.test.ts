import assert from "node:assert/strict";

import { Client, Runtime, UnreachableError, tool } from "abide-sdk";
import { ScriptedModel } from "abide-sdk/testing";

import { call, echo, gate, test, toolNames } from "./support/fixture.js";
import { TOKEN, startProxy, startServer } from "./support/server.js";

test("several workers share the calls of a program that runs none itself", async (fixture) => {
  const { url } = await startServer(fixture, [call("work"), echo]);
  const bothBusy = gate();
  let busy = 0;
  const workOf = (name: string) =>
    tool({
      name: "work",
      run: async () => {
        if (++busy === 2) bothBusy.open();
        await bothBusy.opened;
        return name;
      },
    });
  const stop = new AbortController();
  const serving = ["a", "b"].map((name) =>
    fixture.own(Runtime.connect(url, TOKEN, { tools: [workOf(name)], concurrency: 1 })).serve({ signal: stop.signal }),
  );
  const front = fixture.own(Runtime.connect(url, TOKEN, { tools: [workOf("front")], concurrency: 0 }));

  const outcomes = await Promise.all([front.session().run("Go"), front.session().run("Go")]);
  assert.deepEqual(outcomes.map(({ text }) => text).sort(), ["a", "b"]);
  stop.abort();
  await Promise.all(serving);
});

test("connecting with no definition leaves a session's own, and gives a new one no shell", async (fixture) => {
  const { model, url } = await startServer(fixture, () => "Hi");
  await fixture
    .own(Runtime.connect(url, TOKEN, { tools: [tool({ name: "work", run: () => 1 })] }))
    .session("s1")
    .open();
  const bare = fixture.own(Runtime.connect(url, TOKEN));
  await bare.session("s1").run("Hi");
  await bare.session("s2").run("Hi");
  assert.deepEqual(model.requests.map(toolNames), [["work"], []]);
});

test("a runtime with no definition changes only a session's system text", async (fixture) => {
  const { model, url } = await startServer(fixture, [call("work"), echo]);
  const definition = { tools: [tool({ name: "work", run: () => "ran" })], subagents: [{ name: "helper" }], queue: "q" };
  const owner = fixture.own(Runtime.connect(url, TOKEN, { ...definition, system: "Old.", agent: "default" }));
  await owner.session("s1").open();

  const session = await fixture.own(Runtime.connect(url, TOKEN)).session("s1", { system: "New." }).open();
  assert.equal((await session.info()).queue, "q");
  assert.equal((await session.run("Go")).text, "ran");
  assert.match(String(model.requests[0]?.messages[0]?.content), /^New\./);
  for (const name of ["work", "helper", "bash"]) assert(toolNames(model.requests[0]).includes(name));
});

test("a plain session keeps the server's tools when it gets a system text", async (fixture) => {
  const { model, url } = await startServer(fixture, ["Hi"]);
  await new Client(url, TOKEN).session("s1").open();

  await fixture.own(Runtime.connect(url, TOKEN)).session("s1", { system: "New." }).run("Go");
  assert.match(String(model.requests[0]?.messages[0]?.content), /^New\./);
  assert(toolNames(model.requests[0]).includes("bash"));
});

test("with the first response of every route lost, the prompt and its tool each run once", async (fixture) => {
  const { model, url } = await startServer(fixture, [call("work"), echo]);
  const lost = new Set<string>();
  const proxy = await startProxy(fixture, url, (incoming) => {
    const route = `${incoming.method} ${incoming.url}`;
    if (lost.has(route)) return "pass";
    lost.add(route);
    return "lose";
  });
  let runs = 0;
  const runtime = fixture.own(
    Runtime.connect(proxy.url, TOKEN, { tools: [tool({ name: "work", run: () => `run ${++runs}` })] }),
  );

  assert.equal((await runtime.session().run("Go")).text, "run 1");
  assert.equal(model.requests.length, 2);
  assert(lost.has("POST /v1/calls/claim") && [...lost].some((route) => route.endsWith("/result")));
});

test("a result is sent until it is acknowledged, past the limit for other retries", async (fixture) => {
  const { url } = await startServer(fixture, [call("work"), echo]);
  let refusals = 0;
  const proxy = await startProxy(fixture, url, (incoming, response) => {
    if (!incoming.url?.endsWith("/result") || refusals === 4) return "pass";
    refusals += 1;
    response.writeHead(503).end("try later");
    return "handled";
  });
  const runtime = fixture.own(
    Runtime.connect(proxy.url, TOKEN, { tools: [tool({ name: "work", run: () => "kept" })], retryMs: 0 }),
  );
  assert.equal((await runtime.session().run("Go")).text, "kept");
  assert.equal(refusals, 4);
});

test("a worker that has warned of an outage says once that it is over", async (fixture) => {
  const { url } = await startServer(fixture, [call("work"), echo]);
  const warnings: string[] = [];
  const proxy = await startProxy(fixture, url, (_, response) => {
    if (warnings.length > 0) return "pass";
    response.writeHead(503).end("away");
    return "handled";
  });
  const over = gate();
  const onError = ({ message }: Error) => warnings.push(message) === 2 && over.open();
  const tools = [tool({ name: "work", run: () => "ran" })];
  const runtime = fixture.own(Runtime.connect(proxy.url, TOKEN, { tools, onError }));
  await over.opened;

  assert.equal((await runtime.session().run("Go")).text, "ran");
  assert.match(warnings.join("\n"), /^cannot claim calls.*\nreconnected.*$/);
});

test("a scripted model on a fixed port can be restarted under a server", async (fixture) => {
  const { model, url } = await startServer(fixture, ["One"]);
  const session = new Client(url, TOKEN).session();
  await session.run("Hi");
  await model.close();

  const second = await ScriptedModel.start(["One", "Two"], { port: Number(new URL(model.options.baseUrl).port) });
  fixture.onEnd(() => second.close());
  assert.equal((await session.run("Again")).text, "Two");
});

test("retries are bounded, and a request that is unsafe to repeat has none", async (fixture) => {
  const { url } = await startServer(fixture, []);
  const seen: unknown[] = [];
  const proxy = await startProxy(fixture, url, (incoming) => {
    seen.push(incoming.method);
    return "lose";
  });
  const session = new Client(proxy.url, TOKEN, { retryMs: 200 }).session("s1");
  await assert.rejects(session.interrupt(), UnreachableError);
  assert.deepEqual(seen, ["POST"]);
  await assert.rejects(session.info(), UnreachableError);
  assert(seen.length > 2);
});

test("a wrong token fails a worker", async (fixture) => {
  const { url } = await startServer(fixture, []);
  const runtime = fixture.own(Runtime.connect(url, "wrong", { tools: [tool({ name: "work", run: () => 1 })] }));
  await assert.rejects(runtime.serve(), { name: "ApiError", type: "unauthorized" });
});
