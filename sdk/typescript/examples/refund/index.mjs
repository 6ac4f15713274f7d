// An agent that refunds orders, and asks before a large refund.
//
//   node index.mjs                              with a scripted model, which needs no key
//   node index.mjs anthropic/claude-sonnet-5    with a real one, and its key in the environment
//
// Its session is in refunds.db. Kill it at any point and run it again: it goes on, and never runs the
// same call twice. A real model may make a new call after one that was cut off. A large one needs a new approval.

import { Runtime, tool } from "abide-sdk";
import { ScriptedModel } from "abide-sdk/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Refund an order.",
  input: z.object({ order: z.int(), dollars: z.number().positive() }),
  needsApproval: ({ dollars }) => dollars > 100,
  run: ({ order, dollars }, { idempotencyKey }) => {
    console.log(`Refunding $${dollars}, with the idempotency key ${idempotencyKey}`);
    return `Refunded order ${order}`;
  },
});

const model = process.argv[2];
const script = [{ calls: [{ name: "refund", input: { order: 7, dollars: 250 } }] }, "Order 7 is refunded."];
const scripted = model ? undefined : await ScriptedModel.start(script);

const runtime = new Runtime("refunds.db", {
  model,
  ...scripted?.options,
  system: "You handle refunds.",
  tools: [refund],
});
try {
  const outcome = await runtime.session("ticket-42").run("Refund order 7, which cost $250", {
    id: "mail-913",
    // A real application would ask a person here.
    onRequest: (request) => {
      if (request.kind !== "approval") return undefined;
      console.log(`Approving ${request.tool} ${JSON.stringify(request.input)}`);
      return { type: "allow" };
    },
  });
  console.log(outcome.text);
} finally {
  await runtime.close();
  await scripted?.close();
}
