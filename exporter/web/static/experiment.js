// One experiment's card: the conclusion, then the evidence, then where to look for causes.

import { armsSection } from "./arms.js";
import { comparisonTables } from "./comparisons.js";
import { h } from "./dom.js";
import { failuresSection } from "./failures.js";
import { headlines } from "./headline.js";
import { mark } from "./marks.js";
import { armsOf, idOf, titleOf } from "./model.js";
import { advice, count, counted, dotted, moment, name } from "./text.js";

export function experimentCard(experiment, state) {
  const { analysis, fleet } = experiment;
  const [id, arms] = [idOf(experiment), armsOf(experiment)];
  return h(
    "article.experiment.card",
    { key: id, id, tabindex: -1, "data-wide": arms.length > 2, "aria-label": titleOf(experiment) },
    h("header", h("h2", name(titleOf(experiment))), h("p.quiet", extent(experiment))),
    h(
      "div.conclusion",
      headlines(arms),
      h("p.sentence", analysis.conclusion),
      withheld(analysis.comparisons),
      experiment.ended && h("p.note", mark("warning"), h("span", experiment.ended.text)),
      [...experiment.notes, ...analysis.notes, ...(fleet?.notes ?? [])].map((text) => h("p.note", mark("warning"), h("span", text))),
      fleet?.silent.length > 0 && silent(fleet.silent),
    ),
    arms.length > 0 && [
      armsSection(arms, analysis.sampleRatio),
      comparisonTables(arms, analysis.alpha),
      failuresSection(experiment, arms, state),
    ],
  );
}

function extent({ analysis, skipped, fleet }) {
  const sessions = analysis.arms.reduce((sum, arm) => sum + arm.sessions, 0);
  return dotted(
    `${counted(sessions, "session")} analysed`,
    analysis.since && `since ${analysis.since}`,
    analysis.until && `until ${analysis.until}`,
    skipped && `${count(skipped)} skipped`,
    fleet && counted(fleet.replicas, "replica"),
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

/** Each reason once. A metric that was not chosen is no cause for alarm, so its table says it. */
function withheld(comparisons) {
  const doubts = comparisons.filter(({ reason }) => reason && reason !== "not_chosen");
  return [...new Map(doubts.map((doubt) => [doubt.reason, doubt])).values()].map(
    ({ reason, explanation, remedy }) =>
      h(
        "p.note",
        { key: reason },
        mark("withheld"),
        h("span", h("strong", advice(explanation)), " ", advice(remedy)),
      ),
  );
}
