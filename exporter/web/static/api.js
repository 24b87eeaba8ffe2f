// Asks the sidecar for results, with the token if there is one.

const RESULTS = new URL("../v1/abs", import.meta.url);
const PATIENCE_MS = 15_000;
const STORED_AS = `ab-exporter token ${RESULTS.pathname}`;

let token = inStorage((storage) => storage.getItem(STORED_AS)) ?? "";

export class Refused extends Error {}

export const hasToken = () => token !== "";

/** Keeps it until this tab is closed. An empty one is none. */
export function setToken(text) {
  token = text;
  inStorage((storage) => (text ? storage.setItem(STORED_AS, text) : storage.removeItem(STORED_AS)));
}

/** Takes a new token only if the sidecar does, so that a typing mistake loses nothing. */
export async function tryToken(text) {
  await ask({ limit: 0, only: "sessions" }, text);
  setToken(text);
}

/** While the first replay runs, the answer holds only `exporter`. */
export async function getResults(parameters) {
  const sent = token;
  const answer = ask(parameters, sent);
  await Promise.allSettled([answer]);
  return sent === token ? answer : getResults(parameters);
}

async function ask(parameters, sent) {
  // Not Authorization, which a proxy in front of us may need for its own login.
  const headers = sent ? { "X-API-Key": asHeader(sent) } : {};
  const response = await fetch(`${RESULTS}?${new URLSearchParams(parameters)}`, {
    headers,
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => Promise.reject(new Error("no answer")));
  const body = await response.json().catch(() => null);
  if (body?.exporter) return body;
  if (response.status === 401 && sent) throw new Refused("the token is not known");
  throw new Error(body?.description ?? `HTTP ${response.status}, with no results`);
}

function asHeader(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

function inStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // a kiosk may forbid storage, and then the token lasts until a reload
  }
}
