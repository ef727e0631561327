// Pages ask again and again for all that they show, so no gap in the connection can leave them wrong.

const PATIENCE_MS = 6000;
const [status, offline] = ["status", "offline"].map(id => document.getElementById(id));
let lastHeard = null, isStoreBehind = false;

/** The server understood the request and turned it down. */
export class Refusal extends Error {}

export async function request(path, { query = {}, method = "GET", body, as = "json" } = {}) {
  const search = new URLSearchParams(query).toString();
  const reply = await fetch(search ? `${path}?${search}` : path, {
    method,
    body: body && JSON.stringify(body),
    headers: { "X-Requested-With": "console" },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (reply.status === 401) location.reload(); // to the sign-in page
  isStoreBehind = reply.headers.has("Streamguard-Store");
  if (reply.ok) return reply.status === 204 ? null : reply[as]();
  const { message } = await reply.json().catch(() => ({}));
  throw new (message && reply.status < 500 ? Refusal : Error)(message ?? `it answered with status ${reply.status}`);
}

export function cause(error) {
  if (error.name === "TimeoutError" || error.name === "AbortError") return "the server is not answering";
  return error instanceof TypeError ? "the server cannot be reached" : error.message;
}

/** Run `refresh` until `signal` aborts, and keep the page's word on the connection true. Returns a way to run it now. */
export function poll(refresh, everyMs, signal) {
  let wake = () => {}, again = false;
  lastHeard = null;
  (async () => {
    while (!signal.aborted) {
      again = false;
      const failure = await refresh().then(() => null, error => error);
      if (signal.aborted) return;
      showConnection(failure);
      if (!again) await new Promise(resolve => setTimeout(wake = resolve, failure ? 1000 : everyMs));
    }
  })();
  const now = () => { again = true; wake(); };
  // A tablet's timers stop while it sleeps.
  document.addEventListener("visibilitychange", now, { signal });
  return now;
}

function showConnection(failure) {
  if (!failure) lastHeard = new Date();
  const age = lastHeard ? ` What you see is from ${lastHeard.toLocaleTimeString()}.` : "";
  const say = (node, text) => node.textContent === text || (node.textContent = text); // or it is read out again
  const [word, trouble] = failure ? ["Not connected", `Not connected: ${cause(failure)}.${age} Trying again…`]
    : isStoreBehind ? ["Out of date", "The server cannot write to its database, so new calls and alerts are missing here."]
    : ["Connected", ""];
  say(status, word);
  say(offline, trouble);
  status.className = `badge ${trouble ? "spoof" : "genuine"}`;
  offline.hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
}
