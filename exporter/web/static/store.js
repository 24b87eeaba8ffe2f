// What the page knows, and all that changes it.

import { Refused, getResults, setToken } from "./api.js";
import { Listing } from "./listing.js";

const REFRESH_MS = 5000;

export const state = {
  results: null, // the last that arrived, which outlive the sidecar
  receivedAt: null,
  exporter: null,
  problem: null, // why the last request failed
  isStale: false,
  isPaused: false,
  isTokenRefused: false,
  sessions: new Listing({}, 15, changed),
  failures: new Map(), // a listing for each arm whose failed sessions are open
};

let draw;
let timer;
let round = 0;

export function start(onChange) {
  draw = onChange;
  document.addEventListener("visibilitychange", tick);
  changed();
  refresh();
}

export function togglePause() {
  state.isPaused = !state.isPaused;
  changed();
  tick();
}

export function useToken(token) {
  setToken(token);
  state.isTokenRefused = false;
  for (const listing of listings()) listing.clear();
  changed();
  return refresh();
}

export function openFailures(key, filter) {
  state.failures.set(key, new Listing({ ...filter, failed: true }, 5, changed));
  state.failures.get(key).refresh();
}

export function closeFailures(key) {
  state.failures.delete(key);
}

function tick() {
  if (!state.isPaused && !document.hidden) refresh();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const answer = await getResults({ limit: 0 }).catch((error) => error);
  if (mine !== round) return;
  if (answer instanceof Refused) {
    useToken("");
    state.isTokenRefused = true;
    return;
  }
  state.problem = answer instanceof Error ? answer.message : null;
  state.exporter = answer.exporter ?? state.exporter;
  state.isStale = !answer.experiments && state.results !== null;
  if (answer.experiments) {
    Object.assign(state, { results: answer, receivedAt: new Date() });
    forgetGone(answer.experiments);
  }
  try {
    changed();
    // One at a time: the sidecar has few threads, and the agent's enrollments need them too.
    if (answer.experiments && answer.sees !== "none") {
      for (const listing of listings()) await listing.refresh();
    }
  } finally {
    if (mine === round) timer = setTimeout(tick, REFRESH_MS);
  }
}

/** What leaves the page takes its controls along, and nothing else would undo their choices. */
function forgetGone(experiments) {
  const isGone = ({ agent, experiment, variant }) =>
    !experiments.some(
      (each) =>
        (each.agent ?? "") === agent &&
        each.name === experiment &&
        (variant === undefined || each.variants.some(({ key }) => key === variant)),
    );
  for (const [key, { filter }] of state.failures) if (isGone(filter)) closeFailures(key);
  const { filter } = state.sessions;
  if (!experiments.length || ("experiment" in filter && isGone(filter))) {
    state.sessions.filter = experiments.length && filter.failed ? { failed: true } : {};
    state.sessions.clear();
  }
}

function listings() {
  return [state.sessions, ...state.failures.values()];
}

function changed() {
  draw(state);
}
