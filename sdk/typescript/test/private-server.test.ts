import assert from "node:assert/strict";
import { join } from "node:path";

import { ClosedError, Runtime, StartupError, tool } from "abide-sdk";

import { call, echo, gate, serverPid, test, toolNames } from "./support/fixture.js";

function killServer(runtime: Runtime): void {
  process.kill(serverPid(runtime), "SIGKILL");
}

test("a server that dies is restarted, and the tool that was running keeps its result", async (fixture) => {
  const restarting = gate<Error>();
  let runs = 0;
  const work = tool({
    name: "work",
    run: async () => {
      runs += 1;
      killServer(runtime);
      await restarting.opened;
      return "finished";
    },
  });
  const { runtime, session } = await fixture.start([call("work"), echo], { tools: [work], onError: restarting.open });
  const firstPid = serverPid(runtime);

  assert.equal((await session.run("Go")).text, "finished");
  assert.equal(runs, 1);
  assert.notEqual(serverPid(runtime), firstPid);
  assert.match((await restarting.opened).message, /restarting the server.*SIGKILL/);
});

test("a server is restarted in the directory where it first ran", async (fixture) => {
  const home = process.cwd();
  fixture.onEnd(() => process.chdir(home));
  process.chdir(fixture.folder);
  const restarting = gate<Error>();
  const { runtime } = await fixture.start([], { onError: restarting.open });
  const directoryOf = async (id: string) => (await (await runtime.session(id).open()).info()).directory;
  const first = await directoryOf("before");
  assert(first);

  process.chdir(home);
  killServer(runtime);
  await restarting.opened;
  assert.equal(await directoryOf("after"), first);
});

test("a server that keeps dying fails the runtime", async (fixture) => {
  let died = gate<unknown>();
  const { runtime } = await fixture.start([], { onError: (error) => died.open(error) });
  const served = assert.rejects(runtime.serve({ signal: fixture.context.signal }), StartupError);
  for (let deaths = 1; deaths <= 6; deaths++) {
    await runtime.ready();
    died = gate();
    killServer(runtime);
    await Promise.race([died.opened, served]);
  }
  await assert.rejects(runtime.ready(), { name: "StartupError", message: /died 6 times/ });
});

test("a startup error has the server's message", async (fixture) => {
  const runtime = fixture.own(
    new Runtime(fixture.database, { model: "nowhere/model", tools: [tool({ name: "a", run: () => 1 })] }),
  );
  await assert.rejects(runtime.session().run("Hi"), { name: "StartupError", message: /nowhere/ });
});

test("a binary that cannot be run is a startup error", async (fixture) => {
  const { ABIDE_BINARY } = process.env;
  fixture.onEnd(() => Object.assign(process.env, { ABIDE_BINARY }));
  process.env.ABIDE_BINARY = join(fixture.folder, "missing");
  await assert.rejects(fixture.own(new Runtime(fixture.database)).ready(), {
    name: "StartupError",
    message: /cannot run.*missing/,
  });
});

test("sessions have the shell only while the program asks for an agent", async (fixture) => {
  const { model, runtime } = await fixture.start(() => "Hi");
  await runtime.session("plain").run("Hi");
  await runtime.session("coder", { agent: "default" }).run("Hi");
  await runtime.session("coder").run("Hi");
  const [plain, withAgent, withoutAgent] = model.requests.map(toolNames);
  assert.deepEqual(plain, []);
  assert(withAgent?.includes("bash"));
  assert.deepEqual(withoutAgent, []);
});

test("a session takes the definition of the program that opens it next", async (fixture) => {
  const first = await fixture.start(() => "Hi", { system: "Old", tools: [tool({ name: "old", run: () => 1 })] });
  await first.session.run("One");
  await first.runtime.close();

  const { model, session } = await fixture.start(() => "Hi", {
    system: "New",
    tools: [tool({ name: "new", run: () => 1 })],
  });
  await session.run("Two");
  assert.deepEqual(toolNames(model.requests[0]), ["new"]);
  assert.match(JSON.stringify(model.requests[0]?.messages), /New.*Two/);
});

test("closing lets a running tool finish, and keeps its result", async (fixture) => {
  const [started, closing] = [gate(), gate()];
  const work = tool({
    name: "work",
    run: async () => {
      started.open();
      await closing.opened;
      return "finished";
    },
  });
  const first = await fixture.start([call("work"), echo], { tools: [work], graceMs: 30_000 });
  await first.session.prompt("Go", { id: "p1" });
  await started.opened;
  const closed = first.runtime.close();
  closing.open();
  await closed;
  await assert.rejects(first.session.info(), ClosedError);

  const { session } = await fixture.start([call("work"), echo]);
  assert.equal((await (await session.receipt("p1")).outcome()).text, "finished");
});

test("closing aborts a tool that outlasts the grace, and ends waits", async (fixture) => {
  const started = gate<AbortSignal>();
  const hang = tool({ name: "hang", run: (_, { signal }) => new Promise(() => started.open(signal)) });
  const { runtime, session } = await fixture.start([call("hang")], { tools: [hang] });
  const ended = assert.rejects(session.run("Go"), ClosedError);
  const signal = await started.opened;
  await runtime.close();
  await ended;
  assert(signal.aborted);
});

test("bad options are refused before anything starts", (fixture) => {
  const same = tool({ name: "same", run: () => 1 });
  assert.throws(() => new Runtime(fixture.database, { tools: [same, same] }), /two tools are named same/);
  assert.throws(() => new Runtime(fixture.database, { concurrency: 1.5 }), RangeError);
  assert.throws(() => Runtime.connect("localhost:7433", "token"), /must begin with http/);
  assert.throws(() => Runtime.connect("http://127.0.0.1", ""), /token/);
});
