// The HTTP API. Paths are relative to the page, so the router can be mounted anywhere.

const BASE = `${location.origin}${location.pathname.replace(/\/?$/, "/")}v1/`;
/** The server sends a keep-alive every 10 s. */
const SILENCE_LIMIT = 30_000;

const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/** The server's refusal. Any other error means that it could not be reached. */
class Problem extends Error {
  constructor({ detail, status }) {
    super(`${capitalized(detail)}.`);
    this.status = status;
  }

  get isFinal() {
    return this.status < 500 && this.status !== 429;
  }
}

async function fetchOk(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, ...options.headers };
  const response = await fetch(BASE + path, { ...options, headers }).catch((cause) => {
    throw new Error("The server cannot be reached.", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const unexplained = { detail: `the server answered ${response.status}`, status: response.status };
  throw new Problem({ ...unexplained, ...(await response.json().catch(() => ({}))) });
}

async function api(method, path, body) {
  const options = { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await fetchOk(path, options)).json();
}

const get = (path, query = {}) => {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return api("GET", `${path}?${new URLSearchParams(given)}`);
};

/**
 * Hands `onFrame` each frame after the event `last`, across any number of connections, until
 * `signal` aborts. `EventSource` could not send the token.
 */
async function follow(path, last, signal, onFrame, onLoss) {
  for (let failures = 0; !signal.aborted; failures++) {
    const silence = new AbortController();
    let timer;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_LIMIT);
    };
    try {
      heard();
      const options = { headers: { "Last-Event-ID": last }, signal: AbortSignal.any([signal, silence.signal]) };
      for await (const frame of frames(await fetchOk(`${path}/events`, options), heard)) {
        if (frame.type === "error") throw new Problem(frame.error);
        [last, failures] = [frame.seq ?? last, 0];
        onFrame(frame);
      }
    } catch (error) {
      if (error.isFinal) throw error;
    } finally {
      clearTimeout(timer);
    }
    if (!signal.aborted) onLoss();
    await pause(Math.min(250 * 2 ** failures, 3000));
  }
}

async function* frames(response, heard) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    heard();
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** Runs `task` on request, one at a time. Requests made meanwhile share one further run. */
function coalesced(task, rest) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; await pause(rest)) {
      wanted = false;
      await task();
    }
    running = false;
  };
}
