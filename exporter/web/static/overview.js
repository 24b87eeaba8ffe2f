// Every experiment, with those that need attention first.

import { changeOf, toneOf } from "./comparisons.js";
import { h } from "./dom.js";
import { armName, mark } from "./marks.js";
import { ending, extent, statuses, tags, warnings } from "./status.js";
import { name } from "./text.js";

const MOST_URGENT_FIRST = ["worse", "mixed", "withheld", "better", "differs"];
const GROUPS = ["Needs attention", "Collecting evidence", "Ended"];

export function overview(experiments) {
  const sorted = experiments.toSorted((one, other) => urgency(other) - urgency(one));
  return [
    h("h1", { tabindex: -1 }, "Experiments"),
    GROUPS.map((title, index) => {
      const members = sorted.filter((experiment) => groupOf(experiment) === index);
      return (
        members.length > 0 && h("section.group", { key: title }, h("h2", title), members.map(entry))
      );
    }),
  ];
}

function urgency({ compared }) {
  const index = MOST_URGENT_FIRST.findIndex((tone) =>
    compared.some((arm) => arm.headline.tone === tone),
  );
  return index < 0 ? 0 : MOST_URGENT_FIRST.length - index;
}

function groupOf(experiment) {
  if (experiment.ended || experiment.retired) return 2;
  return urgency(experiment) || warnings(experiment).length ? 0 : 1;
}

function entry(experiment) {
  const { address, title, compared } = experiment;
  return h(
    "article.entry.card",
    { key: address, "aria-label": title },
    h(
      "header",
      h("h3", h("a", { href: address }, name(title))),
      tags(experiment),
      extent(experiment),
    ),
    h("div.conclusion", ending(experiment), statuses(experiment), warnings(experiment)),
    h(
      "div.checks",
      compared.map((arm) => checklist(arm, compared.length > 1)),
    ),
  );
}

function checklist(arm, isNamed) {
  const check = (row) =>
    h(
      "li",
      { key: row.metric.key, "data-tone": toneOf(row) },
      mark(toneOf(row)),
      name(row.metric.title),
      h("span.figure", changeOf(row)[0]),
      h("span.state", row.requirement.state),
    );
  return (
    arm.required.length > 0 &&
    h("div", { key: arm.key }, isNamed && h("h4", armName(arm)), h("ul", arm.required.map(check)))
  );
}
