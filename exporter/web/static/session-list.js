// A table of sessions, with the way to older ones.

import { h } from "./dom.js";
import { NOTHING, count, dotted, moment, name } from "./text.js";

const COUNTS = {
  Turns: (metrics) => metrics.turns,
  Failed: (metrics) => metrics.errorTurns,
  "Tool errors": (metrics) => metrics.toolErrors,
  "Open turns": (metrics) => metrics.openTurns,
};

/** Why a list may hold fewer sessions than the totals beside it. */
export function whose({ sees, scope }) {
  return dotted(
    sees === "own" && "Those that this token enrolled",
    scope.kind === "fleet" && "On this replica only",
  );
}

export function sessionList(listing, { sees }) {
  if (sees === "none") {
    return h(
      "p.quiet.empty",
      "Sessions are private. Enter a token at the top of the page to see them.",
    );
  }
  const { sessions, problem } = listing;
  return [
    sessions?.length > 0 && [table(listing), paging(listing)],
    sessions?.length === 0 &&
      !problem &&
      h(
        "p.quiet.empty",
        sees === "own" ? "This token enrolled no such session." : "No such session.",
      ),
    problem
      ? h("p.quiet.problem", `Cannot load sessions: ${problem}. This page keeps trying.`)
      : !sessions && h("p.quiet", "Loading…"),
  ];
}

function table({ sessions, filter }) {
  const head = h(
    "tr",
    ["Session", "Started", "Channel", "Arms"].map((title) => h("th", title)),
    Object.keys(COUNTS).map((title) => h("th.number", title)),
  );
  const row = ({ sessionId, agent, startedAt, channelId, abs }) => {
    const arms = abs.filter((arm) => !filter.experiment || arm.experiment === filter.experiment);
    const metrics = metricsOf(arms);
    return h(
      "tr",
      { key: `${agent}/${sessionId}` },
      h("td.id", name(dotted(agent, sessionId))),
      h("td", moment(new Date(startedAt))),
      h("td", name(channelId ?? NOTHING)),
      h("td", h("div.chips", arms.map(chip))),
      Object.values(COUNTS).map((read) => number(metrics && read(metrics))),
    );
  };
  return h(
    "div.scrolls",
    { tabindex: 0, role: "group", "aria-label": "Sessions" },
    h("table.listing", h("thead", head), h("tbody", sessions.map(row))),
  );
}

/** Each arm counts from when the session joined it, so the fullest stands for the session. */
function metricsOf(arms) {
  return arms
    .filter((arm) => arm.metrics)
    .map(({ metrics, errorTurns }) => ({ ...metrics, errorTurns }))
    .sort((one, other) => other.turns - one.turns)[0];
}

function number(value) {
  return h(value ? "td.number" : "td.number.quiet", value === undefined ? NOTHING : count(value));
}

function chip({ experiment, variant }) {
  return h(
    "span.chip",
    name(experiment),
    " ",
    variant === null ? h("em", "skipped") : h("b", name(variant)),
  );
}

/** A button with nothing to do is not removed, since it may have the focus. */
function paging(listing) {
  const button = (label, isUseful, onclick) =>
    h("button", { type: "button", "aria-disabled": String(!isUseful), onclick }, label);
  return h(
    "div.paging",
    button("Show older", listing.nextPage, () => listing.showOlder()),
    button("Back to newest", listing.isHeld, () => listing.showNewest()),
    listing.isHeld && h("span.quiet", "This list stays as it is while you look back."),
  );
}
