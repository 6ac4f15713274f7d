// The newest events of a session. They come by a stream while this tab may have one, and else on request.

const EVENT_WINDOW = 400;
/** The least time between the starts of two streams, so that one which fails at once is no busy loop. */
const STREAM_RETRY_DELAY = 2000;

/** Such as "step.started" for "session.next.step.started.1". */
const eventName = (event) => event.type.replace(/^session\.next\.|\.\d+$/g, "");

class EventLog {
  /** They have no gap and no repeat. */
  events = [];
  #stream = null;
  #nextStreamAt = 0;

  /** `onNews` is called when the stream brings an event or ends, and `onDelta` with output as it arrives. */
  constructor(path, signal, { onNews, onDelta }) {
    Object.assign(this, { path, signal, onNews, onDelta });
    signal.addEventListener("abort", () => this.#stream?.abort());
    streamTurns.want(signal, () => streamTurns.isOurs || this.#stream?.abort());
  }

  get last() {
    return this.events.at(-1)?.seq ?? -1;
  }

  /** The events from `from` up to `to`. */
  async read(from, to) {
    const query = { cursor: from > 0 ? from - 1 : undefined };
    return (await getList(`${this.path}/log`, query, to - Math.max(from, 0))).items;
  }

  /** Reads what it lacks up to the event `head`, and then follows the stream if it may. */
  async catchUp(head) {
    if (head - this.last > EVENT_WINDOW) {
      this.#stream?.abort();
      this.events = await this.read(head + 1 - EVENT_WINDOW, head + 1);
    } else if (head > this.last) {
      for (const event of await this.read(this.last + 1, head + 1)) this.#add(event);
    }
    const mayStream = streamTurns.isOurs && performance.now() >= this.#nextStreamAt;
    if (mayStream && !this.#stream && !this.signal.aborted) this.#follow();
  }

  /** Whether an event whose name matches may have come after the event `seq`. */
  hasSince(seq, pattern) {
    if (seq < 0 || this.events[0].seq > seq + 1) return true;
    return this.events.some((event) => event.seq > seq && pattern.test(eventName(event)));
  }

  /** What the call in this part of the last step has reported last. */
  progress(part) {
    const isReport = (event) => eventName(event) === "tool.progress" && event.data.part === part;
    const last = this.events.findLast((event) => isReport(event) || eventName(event) === "step.started");
    return last?.data.text;
  }

  #add(event) {
    if (event.seq !== this.last + 1) return;
    this.events.push(event);
    if (this.events.length > EVENT_WINDOW) this.events.shift();
  }

  async #follow() {
    this.#stream = new AbortController();
    this.#nextStreamAt = performance.now() + STREAM_RETRY_DELAY;
    try {
      for await (const frame of frames(this.path, this.last, this.#stream.signal)) {
        if ("offset" in frame) this.onDelta(frame);
        if (!("seq" in frame)) continue;
        this.#add(frame);
        this.onNews();
      }
    } catch (error) {
      // A stream only saves time. The read that follows finds out, and says, whether something is wrong.
      if (!(error instanceof RequestError)) throw error;
    } finally {
      this.#stream = null;
      this.onNews();
    }
  }
}
