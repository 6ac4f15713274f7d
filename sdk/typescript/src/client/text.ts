import type { Frame } from "./types.js";

/**
 * The model's text, in pieces. Deltas can be lost, so one that does not follow on from the last is
 * skipped, and the event that ends the part supplies what is missing.
 */
export async function* textOf(frames: AsyncIterable<Frame>): AsyncGenerator<string, void> {
  const encoder = new TextEncoder();
  const openParts = new Map<number, { bytes: number; length: number }>();
  for await (const frame of frames) {
    if (frame.type === "session.next.text.started.1") {
      openParts.set(frame.data.part, { bytes: 0, length: 0 });
    } else if (frame.type === "text.delta") {
      const sent = openParts.get(frame.part);
      if (sent?.bytes !== frame.offset) continue;
      sent.bytes += encoder.encode(frame.text).length;
      sent.length += frame.text.length;
      yield frame.text;
    } else if (frame.type === "session.next.text.ended.1") {
      const rest = frame.data.text.slice(openParts.get(frame.data.part)?.length);
      openParts.delete(frame.data.part);
      if (rest) yield rest;
    }
  }
}
