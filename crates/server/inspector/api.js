// The HTTP API. Paths are relative to the page, so the router can be mounted anywhere.

const BASE = `${location.origin}${location.pathname.replace(/\/?$/, "/")}v1/`;
/** How long the server may be silent. A change can wait for calls to clean up, and a stream has a keep-alive every 10 s. */
const TIMEOUTS = { read: 10_000, change: 30_000, stream: 30_000 };

const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

/** An id that the page chooses, so that sending a request again cannot do its work twice. */
function newId(prefix) {
  const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
  return `${prefix}_${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** A request has failed. Unless it `isRefusal`, it may have taken effect, and may work later. */
class RequestError extends Error {
  /** `status` is absent if no answer came. */
  constructor(message, { status, cause }) {
    super(message, { cause });
    this.status = status;
    this.isRefusal = status < 500;
  }
}

async function problemOf(response) {
  const { status, headers } = response;
  const isOurs = headers.get("Content-Type") === "application/problem+json";
  const { detail } = isOurs ? await response.json() : { detail: `the server answered ${status}` };
  return new RequestError(`${capitalized(detail)}.`, { status });
}

/** The bytes of a response as they arrive. Every request goes through here, so each has a timeout. */
async function* exchange(path, { query, timeout, signal, headers, ...options }) {
  const given = Object.entries({ ...query, tenant: access.namedTenant }).filter(([, value]) => value !== undefined);
  const { token } = access;
  const ended = new AbortController();
  let timer;
  const restartTimer = () => {
    clearTimeout(timer);
    timer = setTimeout(() => ended.abort(), timeout);
  };
  const fail = (cause) => {
    throw new RequestError(`The server ${ended.signal.aborted ? "does not answer" : "cannot be reached"}.`, { cause });
  };
  try {
    restartTimer();
    const response = await fetch(`${BASE}${path}?${new URLSearchParams(given)}`, {
      ...options,
      // With a cache, a browser has tabs that ask for the same thing wait for each other.
      cache: "no-store",
      headers: { Authorization: `Bearer ${token}`, ...headers },
      signal: AbortSignal.any([ended.signal, signal].filter(Boolean)),
    }).catch(fail);
    if (response.status === 401 && token === access.token) dispatchEvent(new Event("unauthorized"));
    if (!response.ok) throw await problemOf(response).catch(fail);
    for (const reader = response.body?.getReader(); reader; ) {
      restartTimer();
      const { done, value } = await reader.read().catch(fail);
      if (done) return;
      yield value;
    }
  } finally {
    clearTimeout(timer);
    ended.abort();
  }
}

const getBytes = async (path) => new Blob(await Array.fromAsync(exchange(path, { timeout: TIMEOUTS.read })));

async function json(chunks) {
  const text = await new Blob(await Array.fromAsync(chunks)).text();
  return text ? JSON.parse(text) : null;
}

const get = (path, query) => json(exchange(path, { query, timeout: TIMEOUTS.read }));

function change(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return json(exchange(path, { method, headers, body: JSON.stringify(body), timeout: TIMEOUTS.change }));
}

/** As `get`, but gives null for what does not exist. */
function getIfAny(path) {
  return get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

/** The first `wanted` entries of a list, however many pages they take, and whether it has more. */
async function getList(path, query, wanted) {
  const items = [];
  let { cursor } = query;
  do {
    const page = await get(path, { ...query, cursor, limit: wanted - items.length });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor !== null && items.length < wanted);
  return { items, hasMore: cursor !== null };
}

/** The frames of a session's stream after the event `last`. `EventSource` could not send the token. */
async function* frames(path, last, signal) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of exchange(`${path}/events`, { query: { after: last }, timeout: TIMEOUTS.stream, signal })) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}
