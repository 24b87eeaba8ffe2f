// The card of the newest sessions, and its filters, which live in the address.

import { h } from "./dom.js";
import { addressOf } from "./route.js";
import { section } from "./section.js";
import { sessionList, whose } from "./session-list.js";

const KINDS = [
  ["All sessions", {}],
  ["With a failed turn", { failed: "true" }],
  ["With a tool error", { toolErrors: "true" }],
  ["With a hung turn", { hung: "true" }],
];

/** With no experiment, it lists the sessions of all. */
export function sessionsCard(experiment, { results, sessions, route }) {
  return section(
    "sessions",
    "Sessions",
    whose(results) || "Newest first",
    results.sees !== "none" && filters(experiment, route),
    sessionList(sessions, results),
  );
}

export function showSessions() {
  const card = document.getElementById("sessions");
  card.focus({ preventScroll: true });
  card.scrollIntoView();
}

function filters(experiment, route) {
  const { variant, ...kind } = route.filter;
  const onchange = ({ currentTarget: { elements } }) => {
    const filter = Object.assign({}, ...[...elements].map(({ value }) => JSON.parse(value)));
    location.hash = addressOf({ ...route, filter });
  };
  const arms = experiment?.arms.map(({ title, key }) => [title, { variant: key }]);
  return h(
    "form.filters",
    { onchange, autocomplete: "off" },
    arms && select("Variant", [["All variants", {}], ...arms], variant ? { variant } : {}),
    select("Kind of session", KINDS, kind),
  );
}

/** The address may hold a filter that is not among the choices, such as one tool. */
function select(label, choices, chosen) {
  const current = JSON.stringify(chosen);
  const titles = new Map(choices.map(([title, filter]) => [JSON.stringify(filter), title]));
  if (!titles.has(current)) titles.set(current, described(chosen));
  const option = ([value, title]) =>
    h("option", { key: value, value, selected: value === current }, title);
  return h("select", { key: label, "aria-label": label }, [...titles].map(option));
}

function described(filter) {
  const words = { tool: "With an error of", failureCode: "Failed with" };
  return Object.entries(filter)
    .map(([key, value]) => `${words[key] ?? `${key}:`} ${value}`)
    .join(", ");
}
