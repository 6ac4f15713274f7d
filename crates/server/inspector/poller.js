// Keeping what is shown up to date, and saying so when that fails.

/** The least time between two runs of one poller, however many events there are. */
const POLL_REST = 80;
const pollers = new Set();

/** Runs a task again and again, one run at a time, while the tab can be seen. */
class Poller {
  /** Why the last run failed, if it did. */
  error = null;
  /** When a run last succeeded. */
  #heardAt = null;
  /** False until a run has ended, and again while the tab is hidden. */
  #isCurrent = false;
  #isWanted = false;
  #wake = null;

  /** `onError` is called after each run that fails. It ends when `signal` aborts. */
  constructor(task, { interval, signal, onError }) {
    Object.assign(this, { task, interval, signal, onError });
    pollers.add(this);
    signal.addEventListener("abort", () => {
      pollers.delete(this);
      Poller.showLink();
    });
    queueMicrotask(() => this.#run());
  }

  /** Has it run at once, or once more if it is running. */
  refresh() {
    this.#isWanted = true;
    this.#wake?.();
  }

  async #run() {
    while (!this.signal.aborted) {
      this.#isWanted = false;
      Poller.showLink();
      if (!document.hidden) await this.#attempt();
      this.#isCurrent = !document.hidden;
      Poller.showLink();
      await pause(POLL_REST);
      if (this.#isWanted) continue;
      const { promise, resolve } = Promise.withResolvers();
      this.#wake = resolve;
      await Promise.race([promise, pause(this.interval)]);
    }
  }

  async #attempt() {
    try {
      await this.task();
      this.error = null;
      this.#heardAt = Date.now();
    } catch (error) {
      this.error = error;
      if (!(error instanceof RequestError)) reportError(error);
      if (!this.signal.aborted) this.onError?.(error);
    }
  }

  /** The page is live only while every poller gets through. */
  static showLink() {
    const all = [...pollers];
    const lost = all.find(({ error }) => error && !error.isRefusal);
    const isCurrent = all.every((poller) => poller.#isCurrent);
    const since = lost?.#heardAt ? ` This is how things were at ${moment(lost.#heardAt)}.` : "";
    setText($("#link"), lost ? "Reconnecting…" : isCurrent ? "Live" : "Connecting…");
    setText($("#offline"), lost ? `${lost.error.message}${since} Trying again…` : "");
    $("#app").classList.toggle("offline", Boolean(lost));
  }
}

const refreshAll = () => pollers.forEach((poller) => poller.refresh());

document.addEventListener("visibilitychange", refreshAll);
addEventListener("online", refreshAll);
