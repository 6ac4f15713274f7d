// A program to kill. Its tool records its effect in a file, and then hangs unless told not to.

import { appendFileSync } from "node:fs";

import { Runtime, tool } from "abide-sdk";

const { options, repeatable, hangs } = JSON.parse(process.argv[2] ?? "");

const refund = tool({
  name: "refund",
  repeatable,
  run: async (_, { idempotencyKey }) => {
    appendFileSync("effects.txt", `${idempotencyKey}\n`);
    if (!hangs) return "Refunded";
    console.log(Reflect.get(runtime, "serverPid"));
    return new Promise(() => {});
  },
});

const runtime: Runtime = new Runtime("agents.db", { ...options, tools: [refund] });
const outcome = await runtime.session("ticket-42").run("Refund order 7", { id: "mail-913" });
await runtime.close();
console.log(outcome.text);
