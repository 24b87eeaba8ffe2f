// An interval, drawn around the zero line and against the limit that the rule sets.

import { h } from "./dom.js";

/** The difference at which a goal or a guardrail is no longer met. */
export function limitOf({ requirement, metric }) {
  if (typeof requirement?.margin !== "number") return null;
  return metric.better === "higher" ? -requirement.margin : requirement.margin;
}

/** Places a difference from 0 to 100, with zero in the middle and room for all of `rows`. */
export function scaleOf(rows) {
  const values = rows.flatMap((row) => [...(row.interval ?? []), 1.25 * limitOf(row)]);
  const reach = Math.max(...values.map(Math.abs)) || 1;
  return (value) => 50 + (46 * value) / reach;
}

export function plot(row) {
  const { interval, difference, metric, scale } = row;
  const x = (value) => `${scale(value)}%`;
  const [middle, upright] = [
    { y1: "50%", y2: "50%" },
    { y1: 0, y2: "100%" },
  ];
  const limit = limitOf(row);
  const [from, to] = metric.better === "higher" ? [0, scale(limit)] : [scale(limit), 100];
  return h(
    "svg.plot",
    { "aria-hidden": "true" },
    limit !== null && [
      h("rect.zone", { x: `${from}%`, width: `${to - from}%`, height: "100%" }),
      h("line.limit", { x1: x(limit), x2: x(limit), ...upright }),
    ],
    h("line.axis", { x1: 0, x2: "100%", ...middle }),
    interval && h("line.range", { x1: x(interval[0]), x2: x(interval[1]), ...middle }),
    h("line.zero", { x1: "50%", x2: "50%", ...upright }),
    interval && h("circle.estimate", { cx: x(difference), cy: "50%", r: "0.3em" }),
  );
}
