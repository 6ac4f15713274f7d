// The entry point of the thread that talks to the server. See messages.ts.

import { parentPort, workerData } from "node:worker_threads";

import { Api } from "../client/api.js";
import { ApiError, messageOf } from "../client/errors.js";
import { Tokens } from "../client/tokens.js";
import { Address } from "../node/address.js";
import { Claimer } from "./claimer.js";
import type { FromThread, ThreadSettings, ToThread } from "./messages.js";

if (!parentPort) throw new Error("this module runs only as a worker thread");
const port = parentPort;
const post = (message: FromThread) => port.postMessage(message);

const settings: ThreadSettings = workerData;
const address = new Address();
// Only one transport is loaded, since loading `node:http` would delay the first call.
const pool = settings.isPrivate
  ? new (await import("../node/loopback.js")).LoopbackPool()
  : new (await import("../node/http.js")).HttpPool();
let awaitedToken: { resolve(token: string): void; reject(error: Error): void } | undefined;
const askForToken = (refused: string | undefined) =>
  new Promise<string>((resolve, reject) => {
    awaitedToken = { resolve, reject };
    post({ type: "token-needed", refused });
  });
const tokens = new Tokens(settings.token ?? askForToken);
// Claims and reports have their own rules for retrying.
const api = new Api({ url: () => address.get(), tokens, transport: pool.send, retryMs: 0 });
const claimer = new Claimer(api, settings, post);

port.on("message", (message: ToThread) => {
  switch (message.type) {
    case "address":
      return address.set(message.url);
    case "token":
      return awaitedToken?.resolve(message.token);
    case "no-token":
      return awaitedToken?.reject(new Error(message.message));
    case "progress":
      return claimer.progress(message.slot, message.text);
    case "report":
      return void claimer.report(message.slot, message.report);
    case "drain":
      return claimer.drain();
  }
});

try {
  await claimer.run();
  post({ type: "drained" });
} catch (error) {
  post({ type: "failed", message: messageOf(error), problem: error instanceof ApiError ? error.problem : undefined });
}
