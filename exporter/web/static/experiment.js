// One experiment: what to do, then the evidence, then where to look for causes.

import { armsSection } from "./arms.js";
import { h } from "./dom.js";
import { failuresSection } from "./failures.js";
import { historySection } from "./history.js";
import { otherMetricsSection, ruleSection } from "./metrics.js";
import { segmentsSection } from "./segments.js";
import { sessionsCard } from "./sessions.js";
import { ending, extent, statuses, tags, warnings } from "./status.js";
import { counted, moment, name } from "./text.js";
import { turnTimesSection } from "./turn-times.js";

export function experimentView(experiment, state) {
  const { title, arms, analysis, fleet } = experiment;
  const hasRule = analysis.decisions.length > 0;
  return h(
    "article.experiment",
    { "aria-label": title },
    h(
      "header",
      h("a.back", { href: "#" }, "All experiments"),
      h("h1", { tabindex: -1 }, name(title)),
      tags(experiment),
      extent(experiment),
    ),
    h(
      "div.conclusion",
      ending(experiment),
      statuses(experiment),
      warnings(experiment),
      fleet?.silent.length > 0 && silent(fleet.silent),
    ),
    arms.length > 0 && [
      hasRule ? ruleSection(experiment) : otherMetricsSection(experiment),
      historySection(experiment, state),
      turnTimesSection(experiment),
      segmentsSection(experiment, state),
      failuresSection(experiment, state),
      sessionsCard(experiment, state),
      hasRule && otherMetricsSection(experiment),
      armsSection(experiment),
    ],
  );
}

/** No warning, since a replica that was scaled away is silent too. */
function silent(replicas) {
  const each = ({ name: id, asOf }) => h("li", name(id), `, ${moment(new Date(asOf))}`);
  return h(
    "details.quiet",
    { key: "silent" },
    h("summary", `${counted(replicas.length, "replica")} counted as last reported`),
    h("ul", replicas.map(each)),
  );
}
