// A conversation with an approval. It prints a line after each run, and waits for one before the next.
//   node ag_ui_client.mjs URL TOKEN
import { createInterface } from "node:readline";

import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "ticket-42", headers: { Authorization: `Bearer ${token}` } });
const approve = ({ id }) => ({ interruptId: id, status: "resolved", payload: { approved: true } });
const lines = createInterface({ input: process.stdin });

for await (const text of lines) {
  if (text) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: text });
  const parameters = agent.pendingInterrupts.length > 0 ? { resume: agent.pendingInterrupts.map(approve) } : {};
  const error = await agent.runAgent(parameters).then(() => null, String);
  console.log(JSON.stringify({ error, messages: agent.messages, interrupts: agent.pendingInterrupts }));
}
