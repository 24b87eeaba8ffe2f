// A table of one variant against the control.

import { h } from "./dom.js";
import { armName, mark, note } from "./marks.js";
import { plot } from "./plot.js";
import { count, withMinus } from "./text.js";

const STATE_TONES = { met: "better", broken: "worse", open: "undecided", blocked: "withheld" };

export const toneOf = ({ requirement, tone }) => STATE_TONES[requirement?.state] ?? tone;

/** The larger figure first. A share's is in points, as a percentage of a percentage misleads. */
export function changeOf({ metric, lift, text }) {
  const both = [text.lift, text.difference].map(withMinus);
  if (lift === null) return [both[1]];
  return metric.unit === "share" ? both.reverse() : both;
}

/** Each of `rows` is a comparison with a `key`, a `title`, a `subtitle` and a `scale`. */
export function comparisonTable({ control, compared }, arm, heading, rows) {
  const column = (kind, content) => h(`th.${kind}`, { scope: "col" }, content);
  return h(
    "table.comparisons",
    { key: arm.key },
    compared.length > 1 && h("caption", armName(arm), h("span.quiet", "against"), armName(control)),
    h(
      "thead",
      h(
        "tr",
        column("metric", heading),
        column("before", armName(control)),
        column("after", armName(arm)),
        column("change", "Change"),
        column("interval", "Interval"),
        column("verdict", "Result"),
      ),
    ),
    h("tbody", rows.map(line)),
  );
}

function line(row) {
  const [change, more] = changeOf(row);
  return h(
    "tr",
    { key: row.key, "data-tone": toneOf(row) },
    h("th.metric", { scope: "row" }, row.title, row.subtitle ? h("small", row.subtitle) : null),
    h("td.before", mean(row.before)),
    h("td.after", mean(row.after)),
    h("td.change", { "data-tone": row.tone }, h("span.figure", change), h("small", more)),
    h("td.interval", plot(row), h("small", row.interval && withMinus(row.text.interval))),
    h("td.verdict", verdict(row)),
  );
}

/** Words, such as "at least", are set smaller than the figure. */
function mean(text) {
  const [, words, figure] = text.match(/^([a-z ]*)(.*)$/);
  return [words ? h("small", words) : null, h("span.figure", withMinus(figure))];
}

function verdict(row) {
  const { verdict, tone, reason, requirement } = row;
  if (reason === "not_chosen") return h("span.quiet", "not chosen");
  const words = requirement?.state ?? (tone === "differs" ? verdict : tone);
  const left = requirement?.sessionsLeft;
  return [
    h("span.judgement", mark(toneOf(row)), words),
    left ? h("small", `about ${count(left)} more sessions`) : null,
  ];
}

/** Why verdicts are withheld, and what to do. Each is said once, and not if the headline said it. */
export function reasons(rows, { analysis, say }) {
  const unsaid = rows.filter(
    (row) => row.reason && !analysis.conclusion.includes(`${row.explanation} ${row.remedy}`),
  );
  return [...new Set(unsaid.map((row) => row.remedy))].map((remedy) => {
    const whys = unsaid.filter((row) => row.remedy === remedy).map((row) => row.explanation);
    return note("withheld", h("strong", say([...new Set(whys)].join(" "))), " ", say(remedy));
  });
}
