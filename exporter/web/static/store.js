// What the page knows, and all that changes it.

import { Refused, getResults, setToken, tryToken } from "./api.js";
import { Details } from "./details.js";
import { Listing } from "./listing.js";
import { currentRoute } from "./route.js";

const REFRESH_MS = 5000;

const state = {
  route: null,
  results: null, // the last that arrived, which outlive the sidecar
  receivedAt: null,
  exporter: null,
  problem: null, // why the last request failed
  tokenProblem: null,
  isStale: false,
  isPaused: false,
  sessions: new Listing(changed),
  details: new Details(changed),
};

let draw;
let timer;
let round = 0;

export function start(onChange) {
  draw = onChange;
  document.addEventListener("visibilitychange", tick);
  window.addEventListener("hashchange", followAddress);
  followAddress();
  refresh();
}

export function togglePause() {
  state.isPaused = !state.isPaused;
  changed();
  tick();
}

export async function enterToken(token) {
  state.tokenProblem = await tryToken(token).catch((error) => error);
  return state.tokenProblem ? changed() : startAgain();
}

export function forgetToken(problem = null) {
  setToken("");
  state.tokenProblem = problem;
  return startAgain();
}

function startAgain() {
  forgetPrivate();
  changed();
  return refresh();
}

/** What one caller could see, the next may not. */
function forgetPrivate() {
  state.sessions.clear();
  state.details.clear();
}

function followAddress() {
  const { agent, name, filter, by = "channel" } = (state.route = currentRoute());
  const wanted = { ...(name && { agent, experiment: name }), ...filter };
  if (JSON.stringify(wanted) !== JSON.stringify(state.sessions.filter))
    state.sessions.clear(wanted);
  state.details.follow({ agent, name, by });
  changed();
  if (state.results) refreshParts();
}

function tick() {
  if (!state.isPaused && !document.hidden) refresh();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const answer = await getResults({ limit: 0 }).catch((error) => error);
  if (mine !== round) return;
  if (answer instanceof Refused) return forgetToken(answer);
  state.problem = answer instanceof Error ? answer.message : null;
  state.exporter = answer.exporter ?? state.exporter;
  state.isStale = !answer.experiments && state.results !== null;
  if (answer.experiments) {
    if (answer.sees !== state.results?.sees) forgetPrivate();
    Object.assign(state, { results: answer, receivedAt: new Date() });
  }
  try {
    changed();
    if (answer.experiments) await refreshParts();
  } finally {
    if (mine === round) timer = setTimeout(tick, REFRESH_MS);
  }
}

/** One request at a time: the sidecar has few threads for results, and other readers need them. */
async function refreshParts() {
  if (state.results.sees !== "none") await state.sessions.refresh();
  await state.details.refresh();
}

function changed() {
  draw(state);
}
