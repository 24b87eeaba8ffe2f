// The card of the newest sessions, and its filters.

import { h } from "./dom.js";
import { armsOf, idOf, titleOf } from "./model.js";
import { sessionList, whose } from "./session-list.js";

export function sessionsCard({ results, sessions }) {
  return h(
    "section.card",
    { key: "sessions", id: "sessions" },
    h("header", h("h2", "Sessions"), h("p.quiet", whose(results)), filters(sessions, results)),
    sessionList(sessions, results, { isWide: true }),
  );
}

function filters(listing, { experiments, sees }) {
  const onchange = ({ currentTarget: { elements } }) =>
    listing.filterBy({
      ...JSON.parse(elements.arm.value),
      ...(elements.failed.checked && { failed: true }),
    });
  return h(
    "form.filters",
    { onchange, hidden: sees === "none", autocomplete: "off" },
    h(
      "select",
      { name: "arm", "aria-label": "Experiment and variant" },
      option("All experiments", {}),
      experiments.map(choices),
    ),
    h("label", h("input", { name: "failed", type: "checkbox" }), "Failed only"),
  );
}

function choices(experiment) {
  const filter = { agent: experiment.agent ?? "", experiment: experiment.name };
  return h(
    "optgroup",
    { key: idOf(experiment), label: titleOf(experiment) },
    option(`All of ${experiment.name}`, filter),
    armsOf(experiment).map((arm) => option(arm.title, { ...filter, variant: arm.key })),
  );
}

function option(label, filter) {
  const value = JSON.stringify(filter);
  return h("option", { key: value, value }, label);
}
