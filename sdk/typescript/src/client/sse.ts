// Server-sent events over `fetch`. `EventSource` is no use here, because it cannot send a token.

import { Backoff } from "./backoff.js";
import { type Connection, apiError, unreachableError } from "./connection.js";
import { AbideError, errorOf } from "./errors.js";
import { LinkedController, whenReady } from "./signals.js";
import type { Tokens } from "./tokens.js";
import { readResponse } from "./transport.js";

/** The server sends a comment after 10 s of silence, so much more than that is a dead connection. */
const SILENCE_MS = 35_000;
/** A stream that stayed open this long has worked, even if it had nothing to say. */
const STEADY_MS = 1_000;
const MAX_FRAME_LENGTH = 64 * 1024 * 1024;

interface ServerEvent {
  id: string | undefined;
  data: string;
}

/** Yields each frame's JSON. After a lost connection, it goes on from the last frame that had an id. */
export async function* followStream<T>(
  connection: Connection,
  path: string,
  stop?: AbortSignal,
): AsyncGenerator<T, void> {
  const linked = new LinkedController(connection.lifetime, stop);
  const { signal } = linked;
  const backoff = new Backoff(connection.retryMs);
  const headers: Record<string, string> = {};
  try {
    for (;;) {
      let openedAt = Infinity;
      const onOpen = () => (openedAt = performance.now());
      try {
        const url = await whenReady(connection.url(), signal);
        const read = (token: string) =>
          readText(url, path, { ...headers, authorization: `Bearer ${token}` }, signal, onOpen);
        for await (const { id, data } of parseEvents(withToken(connection.tokens, read, signal))) {
          signal.throwIfAborted();
          const frame = JSON.parse(data);
          if (frame.type === "error") throw errorOf(frame.error);
          if (id !== undefined) headers["last-event-id"] = id;
          backoff.reset();
          yield frame;
        }
        throw unreachableError(url, "the stream ended");
      } catch (error) {
        if (performance.now() - openedAt > STEADY_MS) backoff.reset();
        await backoff.wait(error, signal);
      }
    }
  } finally {
    linked.release();
  }
}

/** Reads with the current token, and if that is refused, with a new one. A refusal comes before any text. */
async function* withToken(
  tokens: Tokens,
  read: (token: string) => AsyncIterable<string>,
  signal: AbortSignal,
): AsyncGenerator<string, void> {
  signal.throwIfAborted();
  const token = await whenReady(tokens.get(), signal);
  try {
    yield* read(token);
  } catch (error) {
    if (!tokens.canRenewAfter(error)) throw error;
    yield* read(await whenReady(tokens.get(token), signal));
  }
}

/** The text of one response, as it arrives. */
async function* readText(
  url: string,
  path: string,
  headers: Record<string, string>,
  signal: AbortSignal,
  onOpen: () => void,
) {
  const controller = new LinkedController(signal);
  // Only time spent waiting for the server counts, so a slow consumer causes no timeout.
  const receive = async <T>(pending: Promise<T>): Promise<T> => {
    const timer = setTimeout(() => controller.abort(new Error("timed out")), SILENCE_MS);
    try {
      return await pending;
    } catch (cause) {
      throw unreachableError(url, cause);
    } finally {
      clearTimeout(timer);
    }
  };
  try {
    const response = await receive(fetch(url + path, { headers, signal: controller.signal }));
    if (!response.ok || !response.body) throw apiError(await receive(readResponse(response)));
    onOpen();
    const reader = response.body.getReader();
    const decoder = new TextDecoder();
    for (;;) {
      const { done, value } = await receive(reader.read());
      if (done) return;
      yield decoder.decode(value, { stream: true });
    }
  } finally {
    controller.abort();
    controller.release();
  }
}

/** A frame that is cut off is dropped, and the next connection sends it again. */
async function* parseEvents(chunks: AsyncIterable<string>): AsyncGenerator<ServerEvent, void> {
  let partialLine = "";
  let event: ServerEvent = { id: undefined, data: "" };
  for await (const chunk of chunks) {
    const lines = chunk.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) {
        event.data += `${line.slice("data:".length)}\n`;
      } else if (line.startsWith("id:")) {
        event.id = line.slice("id:".length).trim();
      } else if (line === "" || line === "\r") {
        if (event.data) yield event;
        event = { id: undefined, data: "" };
      }
    }
    if (partialLine.length + event.data.length > MAX_FRAME_LENGTH) {
      throw new AbideError("a frame of the event stream is over 64 MiB");
    }
  }
}
