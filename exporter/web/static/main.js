// Puts the page together, and draws it again at each change.

import { h, patch } from "./dom.js";
import { experimentView } from "./experiment.js";
import { header } from "./header.js";
import { alerts, exporterCard, placeholder } from "./health.js";
import { experimentAt, modelOf } from "./model.js";
import { overview } from "./overview.js";
import { addressOf } from "./route.js";
import { sessionsCard } from "./sessions.js";
import { start } from "./store.js";

let shownAddress;

function draw(state) {
  const { agent, name } = state.route;
  const address = addressOf({ agent, name });
  const main = h("main", { key: address, "data-stale": state.isStale }, content(state));
  patch(document.getElementById("page"), [header(state), alerts(state), main]);
  document.title = name ? `${name} · A/B results` : "A/B results";
  if (shownAddress && shownAddress !== address) {
    window.scrollTo(0, 0);
    document.querySelector("h1").focus({ preventScroll: true });
  }
  shownAddress = address;
}

function content(state) {
  const { route, results } = state;
  if (route.name) {
    const experiment = experimentAt(route, results);
    return experiment ? experimentView(modelOf(experiment), state) : placeholder(state);
  }
  return [
    results?.experiments.length
      ? [overview(results.experiments.map(modelOf)), sessionsCard(null, state)]
      : placeholder(state),
    results && exporterCard(state),
  ];
}

start(draw);
