// Puts the page together, and draws it again at each change.

import { h, patch } from "./dom.js";
import { experimentCard } from "./experiment.js";
import { header } from "./header.js";
import { alerts, exporterCard, placeholder } from "./health.js";
import { overview } from "./overview.js";
import { sessionsCard } from "./sessions.js";
import { start } from "./store.js";

function page(state) {
  const experiments = state.results?.experiments ?? [];
  return [
    header(state),
    alerts(state),
    h(
      "main",
      { "data-stale": state.isStale },
      experiments.length > 2 && overview(experiments),
      experiments.length
        ? h(
            "div.experiments",
            experiments.map((each) => experimentCard(each, state)),
          )
        : placeholder(state),
      experiments.length > 0 && sessionsCard(state),
      state.results && exporterCard(state.exporter),
    ),
  ];
}

start((state) => patch(document.getElementById("page"), page(state)));
