// One metric in each segment, to show where a difference comes from.

import { comparisonTable } from "./comparisons.js";
import { h } from "./dom.js";
import { rowsOf } from "./model.js";
import { scaleOf } from "./plot.js";
import { addressOf } from "./route.js";
import { section } from "./section.js";
import { advice, counted, dotted, name } from "./text.js";

export function segmentsSection(experiment, { route, details }) {
  const { compared, analysis } = experiment;
  if (!compared.length) return null;
  const { by } = details.wanted;
  const found = details.by === by ? details.experiment?.analysis : null;
  const metric =
    analysis.metrics.find(({ key }) => key === route.metric) ?? firstMetric(experiment, found);
  const onchange = ({ target }) =>
    (location.hash = addressOf({ ...route, [target.name]: target.value }));
  const select = (label, field, choices, chosen) =>
    h(
      "select",
      { key: field, name: field, "aria-label": label },
      choices.map(({ key, title }) =>
        h("option", { key, value: key, selected: key === chosen }, title),
      ),
    );
  const keys = [...new Set([...analysis.segmentKeys, by])].map((key) => ({
    key,
    title: `By ${key}`,
  }));
  return section(
    "segments",
    "Segments",
    "Where a difference comes from",
    h(
      "form.filters",
      { onchange, autocomplete: "off" },
      select("Segment by", "by", keys, by),
      select("Metric of the segments", "metric", analysis.metrics, metric?.key),
    ),
    found?.segments?.length > 0 && tables(experiment, found, metric, by),
    h(
      "p.quiet.legend",
      advice(
        details.problem ?? (found ? (found.segmentsNote ?? "There are none yet.") : "Loading…"),
      ),
    ),
  );
}

/** What broke the rule, else what is worse in the whole or in any segment, else the goal. */
function firstMetric({ compared }, analysis) {
  const inSegments = (analysis?.segments ?? []).flatMap((segment) =>
    compared.flatMap((arm) => rowsOf(arm.key, segment, analysis)),
  );
  const harmed = inSegments.filter(({ tone }) => tone === "worse").map(({ metric }) => metric.key);
  const rows = compared.flatMap((arm) => [...arm.required, ...arm.others]);
  const row =
    rows.find(({ requirement }) => requirement?.state === "broken") ??
    rows.find(({ tone, metric }) => tone === "worse" || harmed.includes(metric.key)) ??
    rows.find(({ requirement, tone }) => requirement || tone === "differs") ??
    rows[0];
  return row?.metric;
}

function tables(experiment, analysis, metric, by) {
  const { compared } = experiment;
  const rowsFor = (arm) =>
    analysis.segments.flatMap((segment) =>
      rowsOf(arm.key, segment, analysis)
        .filter((row) => row.metric.key === metric.key)
        .map((row) => ({ ...row, ...labels(segment, row, experiment) })),
    );
  const scale = scaleOf(compared.flatMap(rowsFor));
  const table = (arm) =>
    comparisonTable(
      experiment,
      arm,
      name(by),
      rowsFor(arm).map((row) => ({ ...row, scale })),
    );
  return compared.map(table);
}

function labels({ value, title, arms }, row, { control, say }) {
  const sessions = arms
    .filter(({ variant }) => variant === control.key || variant === row.variant)
    .reduce((sum, arm) => sum + arm.sessions, 0);
  return {
    key: JSON.stringify([value, title]),
    title: value === null ? h("em", title) : name(value),
    subtitle: say(dotted(counted(sessions, "session"), row.explanation)),
  };
}
