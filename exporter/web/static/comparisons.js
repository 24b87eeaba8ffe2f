// Each variant against the control, with every interval drawn around a zero line.

import { h } from "./dom.js";
import { armName, badge, mark } from "./marks.js";
import { share, withMinus } from "./text.js";

export function comparisonTables(arms, alpha) {
  const compared = arms.filter((arm) => arm.comparisons.length);
  const reaches = reachByMetric(compared.flatMap((arm) => arm.comparisons));
  if (!compared.length) return null;
  return h(
    "section",
    { "aria-label": "Comparisons" },
    h(
      "div.comparisons",
      compared.map((arm) => table(arms[0], arm, reaches)),
    ),
    h(
      "p.quiet.legend",
      "A solid bar that clears the zero line gets a verdict. However often you look, ",
      `the chance of any false one is at most ${share(alpha)}. Each metric has its own scale.`,
    ),
  );
}

/** How far each metric's axis goes either way. Variants share it, so that they can be compared. */
function reachByMetric(comparisons) {
  const reaches = new Map();
  for (const { metric, interval } of comparisons) {
    reaches.set(metric, Math.max(reaches.get(metric) ?? 0, ...(interval ?? []).map(Math.abs)));
  }
  return reaches;
}

function table(control, arm, reaches) {
  const column = (kind, ...content) => h(`th.${kind}`, { scope: "col" }, content);
  const named = (each) => h("span", { role: "img", "aria-label": each.title }, badge(each));
  const chosenFirst = [...arm.comparisons].sort((one, other) => one.isHint - other.isHint);
  return h(
    "table",
    { key: arm.key },
    h("caption", h("span.versus", armName(arm), h("span.quiet", "against"), armName(control))),
    h(
      "thead",
      h(
        "tr",
        column("metric", "Metric"),
        column("before", named(control)),
        column("after", named(arm)),
        column("change", "Change"),
        column("interval", "Interval"),
        column("verdict", "Verdict"),
      ),
    ),
    h(
      "tbody",
      chosenFirst.map((each) => row(each, control, arm, reaches.get(each.metric))),
    ),
  );
}

function row(comparison, control, arm, reach) {
  const { metric, title, tone, text, interval } = comparison;
  return h(
    "tr",
    { key: metric, "data-tone": tone },
    h("th.metric", { scope: "row" }, title),
    h("td.before", withMinus(control.analysed.meanTexts[metric])),
    h("td.after", withMinus(arm.analysed.meanTexts[metric])),
    h("td.change", h("span.lift", withMinus(text.lift)), h("small", withMinus(text.difference))),
    h("td.interval", plot(comparison, reach), h("small", interval && withMinus(text.interval))),
    h("td.verdict", verdict(comparison)),
  );
}

function plot({ interval, difference }, reach) {
  const x = (value) => `${50 + (45 * value) / reach}%`;
  const middle = { y1: "50%", y2: "50%" };
  return h(
    "svg.plot",
    { "aria-hidden": "true" },
    h("line.axis", { x1: 0, x2: "100%", ...middle }),
    interval && h("line.range", { x1: x(interval[0]), x2: x(interval[1]), ...middle }),
    h("line.zero", { x1: "50%", x2: "50%", y1: 0, y2: "100%" }),
    interval && h("circle.estimate", { cx: x(difference), cy: "50%", r: "0.27em" }),
  );
}

function verdict({ verdict, tone, isHint, explanation }) {
  if (isHint) return h("span.quiet", { title: explanation }, "not chosen");
  const words = tone === "differs" ? verdict : tone;
  return h("span.judgement", { title: explanation }, mark(tone), words);
}
