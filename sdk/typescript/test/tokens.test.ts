// Tokens that come from a function, and are renewed when the server refuses them.

import assert from "node:assert/strict";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";

import { Client, Runtime, tool } from "abide-sdk";

import { type Fixture, call, echo, gate, test } from "./support/fixture.js";
import { TOKEN, scopedToken, startProxy, startServer } from "./support/server.js";

/** A token function. Its first tokens have the given lifetimes in seconds, and the rest last an hour. */
function issuer(...lifetimes: number[]) {
  const issued: string[] = [];
  const renewed = gate();
  const issue = async () => {
    const claims = { scope: "read prompt work manage", tenant: "acme", sub: `holder-${issued.length}` };
    const token = scopedToken(claims, lifetimes[issued.length]);
    if (issued.push(token) > 1) renewed.open();
    return token;
  };
  return { issue, issued, renewed: renewed.opened };
}

function tokenOf(incoming: IncomingMessage): string | undefined {
  return incoming.headers.authorization?.replace("Bearer ", "");
}

function startRefusing(fixture: Fixture, url: string, refuses: (incoming: IncomingMessage) => boolean) {
  return startProxy(fixture, url, (incoming, response) => {
    if (!refuses(incoming)) return "pass";
    response.writeHead(401).end("refused");
    return "handled";
  });
}

test("a call that outlives its token keeps its claim and its result", async (fixture) => {
  const { url } = await startServer(fixture, [call("refund"), echo]);
  const { issue, issued } = issuer();
  const expired = new Set<string | undefined>();
  const beatenAgain = gate();
  const proxy = await startRefusing(fixture, url, (incoming) => {
    if (incoming.url?.includes("/heartbeat") && tokenOf(incoming) === issued[1]) beatenAgain.open();
    return expired.has(tokenOf(incoming));
  });
  let runs = 0;
  const refund = tool({
    name: "refund",
    run: async () => {
      // The first expiry meets a heartbeat, and the second the result.
      expired.add(issued[0]);
      await beatenAgain.opened;
      expired.add(issued[1]);
      return `run ${++runs}`;
    },
  });
  fixture.own(Runtime.connect(proxy.url, issue, { tools: [refund], concurrency: 1 }));
  const front = fixture.own(Runtime.connect(url, TOKEN, { tools: [refund], concurrency: 0 }));

  assert.equal((await front.tenant("acme").session().run("Go")).text, "run 1");
  assert.equal(issued.length, 3);
});

test("streams that the server ends at expiry go on with no gap", async (fixture) => {
  const { url } = await startServer(fixture, () => "Hi");
  const session = new Client(url, TOKEN).tenant("acme").session("s1");
  await session.run("One", { id: "one" });
  const { issue, issued, renewed } = issuer(1);
  const reader = new Client(url, issue);
  const readPrompts = async () => {
    const prompts = [];
    for await (const notice of reader.feed()) {
      if (notice.type === "prompt.ended" && prompts.push(notice.prompt) === 2) break;
    }
    return prompts;
  };
  const readSeqs = async () => {
    const seqs = [];
    let turns = 0;
    for await (const frame of reader.session("s1").events()) {
      if ("seq" in frame) seqs.push(frame.seq);
      if (frame.type === "session.next.turn.ended.1" && ++turns === 2) break;
    }
    return seqs;
  };
  const second = renewed.then(() => session.run("Two", { id: "two" }));
  const [prompts, seqs] = await Promise.all([readPrompts(), readSeqs(), second]);

  assert.deepEqual(prompts, ["one", "two"]);
  assert.deepEqual(seqs, [...Array((await session.info()).head + 1).keys()]);
  assert.equal(issued.length, 2);
});

test("tokens may be shorter than a wait for a prompt", async (fixture) => {
  const allExpired = gate();
  const { url } = await startServer(fixture, [() => allExpired.opened.then(() => "Hi")]);
  let expiries = 0;
  const proxy = await startRefusing(fixture, url, (incoming) => {
    if (!incoming.url?.includes("wait=") || expiries === 3) return false;
    if (++expiries === 3) allExpired.open();
    return true;
  });
  assert.equal((await new Client(proxy.url, issuer().issue).session().run("Go")).text, "Hi");
});

test("tokens may be shorter than a wait for calls", async (fixture) => {
  const { url } = await startServer(fixture, []);
  const stop = new AbortController();
  let expiries = 0;
  const proxy = await startProxy(fixture, url, (incoming, response) => {
    void json(incoming).then((claim) => {
      if (!Reflect.get(Object(claim), "waitMs")) return void response.end('{"items": []}');
      if (++expiries > 3) stop.abort();
      else response.writeHead(401).end("expired");
    });
    return "handled";
  });
  const tools = [tool({ name: "work", run: () => 1 })];
  await fixture.own(Runtime.connect(proxy.url, issuer().issue, { tools })).serve({ signal: stop.signal });
  assert.equal(expiries, 4);
});

test("requests that are refused together share one renewal", async (fixture) => {
  const { url } = await startServer(fixture, []);
  const { issue, issued } = issuer(-1);
  const client = new Client(url, issue);
  assert.equal(issued.length, 0);
  await Promise.all(Array.from({ length: 10 }, () => client.tenant("acme").requests()));
  assert.equal(issued.length, 2);
});

test("a runtime and its worker share their tokens", async (fixture) => {
  const { url } = await startServer(fixture, [call("work"), echo]);
  const { issue, issued } = issuer();
  const proxy = await startRefusing(fixture, url, (incoming) => !!incoming.url?.includes("/result") && !issued[1]);
  const runtime = fixture.own(Runtime.connect(proxy.url, issue, { tools: [tool({ name: "work", run: () => "ran" })] }));
  assert.equal((await runtime.session().run("Go")).text, "ran");
  assert.equal(issued.length, 2);
});

test("a request that is never retried is repeated with a new token", async (fixture) => {
  const { url } = await startServer(fixture, []);
  await new Client(url, TOKEN).tenant("acme").session("s1").open();
  assert.equal((await new Client(url, issuer(-1).issue, { retryMs: 0 }).session("s1").interrupt()).id, "s1");
});

test("a second refusal is the error, and a missing scope renews nothing", async (fixture) => {
  const { url } = await startServer(fixture, []);
  for (const use of [(client: Client) => client.requests(), (client: Client) => client.feed().next()]) {
    const { issue, issued } = issuer(-1, -1);
    const client = new Client(url, issue);
    await assert.rejects(use(client), { name: "ApiError", type: "unauthorized" });
    assert.equal(issued.length, 2);
    await assert.rejects(client.answer("req_1", { type: "allow" }), { type: "forbidden" });
    assert.equal(issued.length, 3);
  }
});

test("a function that fails counts as an outage", async (fixture) => {
  const { url } = await startServer(fixture, [call("work"), echo]);
  const cause = new Error("no issuer");
  const failing = new Client(url, () => Promise.reject(cause), { retryMs: 0 });
  await assert.rejects(failing.requests(), { name: "UnreachableError", message: /token function failed/, cause });

  const tools = [tool({ name: "work", run: () => "ran" })];
  const replies = [TOKEN, "a\nb", undefined];
  fixture.own(Runtime.connect(url, () => replies.pop() ?? Promise.reject(cause), { tools }));
  const front = fixture.own(Runtime.connect(url, TOKEN, { tools, concurrency: 0 }));
  assert.equal((await front.session().run("Go")).text, "ran");
});

test("a function that hangs is given up, and called again", async (fixture) => {
  const { url } = await startServer(fixture, []);
  let calls = 0;
  const client = new Client(url, () => (++calls === 1 ? new Promise(() => {}) : TOKEN), { retryMs: 0 });
  const { timers } = fixture.context.mock;
  timers.enable({ apis: ["setTimeout"] });
  const listing = client.requests();
  timers.tick(30_000);
  timers.reset();
  await assert.rejects(listing, /took over/);
  assert.deepEqual(await client.requests(), []);
});
