// The exporter's own state: what would make the figures late, partial or absent.

import { Refused, hasToken } from "./api.js";
import { h } from "./dom.js";
import { mark } from "./marks.js";
import { advice, count, counted, moment } from "./text.js";

const LATE_SECONDS = 10;
const STATES = {
  ready: "Ready",
  replaying: "Replaying",
  catching_up: "Catching up",
  stuck: "Stuck",
};

export function alerts(state) {
  return h(
    "div.alerts",
    { role: "status" },
    [...connectionAlerts(state), ...(state.exporter && !state.problem ? exporterAlerts(state) : [])]
      .filter(Boolean)
      .map(([what, more]) =>
        h(
          "p.alert",
          { key: what },
          mark("warning"),
          h("span", h("strong", what), " ", advice(more)),
        ),
      ),
  );
}

function connectionAlerts({ problem, isStale, receivedAt, results, tokenProblem }) {
  const why = problem ? `The sidecar is away (${problem}).` : "The sidecar is replaying its logs.";
  return [
    isStale && ["These figures are stale.", `${why} They are from ${moment(receivedAt)}.`],
    tokenProblem && [
      tokenProblem instanceof Refused ? "The token was refused." : "The token was not checked.",
      `${tokenProblem.message}. ${hasToken() ? "The earlier one is still" : "None is"} in use.`,
    ],
    results?.scope.problem && ["This is one replica, not the fleet.", results.scope.problem],
  ];
}

function exporterAlerts({ exporter, results }) {
  const { state, notice, lagSeconds, backlogSessions, unreadableSessions } = exporter;
  const dropped = droppedInAll(exporter);
  const isBehind = state === "catching_up" || lagSeconds >= LATE_SECONDS;
  return [
    state === "stuck" && ["The exporter is stuck.", "Nothing new is counted. Its log says why."],
    isBehind && [
      "The exporter is behind.",
      `${counted(backlogSessions, "session")} still to read.`,
    ],
    !exporter.configValid && ["The config is invalid.", "The exporter's log says where."],
    exporter.recounting && ["A derive rule changed.", "Its metric is being counted again."],
    unreadableSessions > 0 && [
      "Logs cannot be read.",
      `${counted(unreadableSessions, "session")} may be missing turns.`,
    ],
    dropped > 0 && [
      "Some input was dropped.",
      `${counted(dropped, "case")}. The foot of the overview says why, and the log where.`,
    ],
    notice && results?.experiments.length > 0 && ["Check the setup.", notice],
  ];
}

const droppedInAll = ({ dropped }) => dropped.reduce((sum, each) => sum + each.count, 0);

/** Stands where the experiments, or the one in the address, would. */
export function placeholder({ results, exporter, problem }) {
  const card = (title, text, ...more) =>
    h("section.placeholder.card", h("h1", title), h("p.quiet", advice(text)), more);
  if (results?.experiments.length) {
    return card(
      "No such experiment",
      "It may have been renamed or removed. If it is new, it appears here with its first session.",
      h("p", h("a", { href: "#" }, "All experiments")),
    );
  }
  if (results) {
    return card(
      "No experiments yet",
      exporter.notice ?? "One appears here as soon as a session is assigned to it.",
    );
  }
  if (problem) return card("The sidecar is away", `${problem}. This page keeps trying.`);
  if (!exporter) return card("Loading", "Asking the sidecar for its results.");
  if (exporter.state === "stuck")
    return card("No results", "They appear here once the exporter can run.");
  return card(
    "Replaying the logs",
    "Results appear here as soon as all of the history has been counted.",
  );
}

export function exporterCard({ exporter, results }) {
  const fact = (term, value) => h("div", { key: term }, h("dt.quiet", term), h("dd", value));
  return h(
    "section.card",
    { key: "exporter", id: "exporter" },
    h(
      "header",
      h("h2", "This exporter"),
      h(
        "p.quiet",
        h("a", { href: "metrics" }, "Metrics"),
        " · ",
        h("a", { href: "v1/abs" }, "JSON"),
      ),
    ),
    h(
      "dl.facts",
      fact("State", STATES[exporter.state]),
      fact("Sessions on disk", count(exporter.sessions)),
      fact("Waiting to be read", count(exporter.backlogSessions)),
      fact("Behind by", `${count(exporter.lagSeconds)} s`),
      fact("Unreadable", count(exporter.unreadableSessions)),
      fact("Dropped", count(droppedInAll(exporter))),
    ),
    results.scope.kind === "replica" &&
      h("p.quiet", advice("The results are its own. For a whole fleet, add `--prometheus URL`.")),
    exporter.dropped.map(({ reason, count: cases, explanation }) =>
      h(
        "p.dropped",
        { key: reason },
        h("strong", counted(cases, "case")),
        " of ",
        h("code", reason),
        `: ${explanation}.`,
      ),
    ),
  );
}
