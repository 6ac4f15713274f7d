// The step workload on Abide's TypeScript SDK, with its private server. Build the SDK first.
//   node bench_sdk.mjs --steps N --sessions S --db NEW --url MODEL_URL
import assert from "node:assert/strict";
import { parseArgs } from "node:util";

import { z } from "zod";

import { Runtime, tool } from "../../sdk/typescript/dist/index.js";

const text = { type: "string" };
const { values } = parseArgs({ options: { steps: text, sessions: text, db: text, url: text } });
const [steps, sessions] = [Number(values.steps), Number(values.sessions ?? 1)];
let toolRuns = 0;

const echo = tool({
  name: "echo",
  description: "Return 1 KiB of text.",
  input: z.object({ step: z.number() }),
  run: ({ step }) => {
    toolRuns += 1;
    return `result ${step} `.padEnd(1024, "r");
  },
});
const runtime = new Runtime(values.db, { model: "openai-chat/m", baseUrl: values.url, tools: [echo] });
await runtime.ready();

const converse = async (_, index) => (await runtime.session(`s${index}`).run("Call echo until you are done.")).text;
const began = performance.now();
const finals = await Promise.all(Array.from({ length: sessions }, converse));
const seconds = (performance.now() - began) / 1000;
await runtime.close();
assert.deepEqual(finals, Array(sessions).fill("done"));
assert.equal(toolRuns, steps * sessions);
console.log(JSON.stringify({ peer: "abide-sdk", steps, sessions, seconds, steps_per_s: toolRuns / seconds }));
