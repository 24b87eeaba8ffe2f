// The goal and the guardrails, and then the metrics that decide nothing.

import { comparisonTable, reasons } from "./comparisons.js";
import { h } from "./dom.js";
import { note } from "./marks.js";
import { scaleOf } from "./plot.js";
import { section } from "./section.js";
import { dotted, name, share } from "./text.js";

export function ruleSection(experiment) {
  return section(
    "rule",
    "Goal and guardrails",
    "Each is met once its whole bar is clear of the red zone",
    tables(experiment, (arm) => arm.required),
    footnotes(experiment),
  );
}

export function otherMetricsSection(experiment) {
  if (!experiment.compared.some((arm) => arm.others.length)) return null;
  const { alpha, decisions } = experiment.analysis;
  const chosenFirst = (arm) => arm.others.toSorted((one, other) => isHint(one) - isHint(other));
  return section(
    "metrics",
    decisions.length ? "Other metrics" : "Metrics",
    decisions.length > 0 && "These play no part in the decision",
    tables(experiment, chosenFirst),
    !decisions.length && footnotes(experiment),
    h(
      "p.quiet.legend",
      "A solid bar that clears the zero line gets a verdict. However often you look, ",
      `the chance of any false one is at most ${share(alpha)}. Each metric has its own scale.`,
    ),
  );
}

const isHint = (row) => row.reason === "not_chosen";

function footnotes({ analysis, say }) {
  return analysis.notes.map((text) => note("warning", say(text)));
}

/** Variants share each metric's scale, so that they can be compared. */
function tables(experiment, rowsOf) {
  const { control, compared } = experiment;
  const all = compared.flatMap(rowsOf);
  const labelled = (row, arm) => ({
    ...row,
    key: row.metric.key,
    title: name(row.metric.title),
    subtitle: subtitle(row, [control, arm]),
    scale: scaleOf(all.filter(({ metric }) => metric === row.metric)),
  });
  const table = (arm) =>
    comparisonTable(
      experiment,
      arm,
      "Metric",
      rowsOf(arm).map((row) => labelled(row, arm)),
    );
  return [compared.map(table), reasons(all, experiment)];
}

function subtitle({ requirement, metric }, arms) {
  const isEstimated = metric.unit === "usd" && arms.some((arm) => arm.costIsEstimated);
  return dotted(
    requirement && `${requirement.role}: ${requirement.text}`,
    isEstimated && "estimated",
  );
}
