// The course of each difference and its interval, as each day's sessions are added.

import { h } from "./dom.js";
import { armName } from "./marks.js";
import { limitOf } from "./plot.js";
import { section } from "./section.js";
import { count, counted, day, name, withMinus } from "./text.js";

const FIRST_CHARTS = 5; // with no decision, when every metric has one

export function historySection(experiment, { details }) {
  const { compared, fleet } = experiment;
  if (!compared.length || fleet) return null;
  const history = details.experiment?.analysis.history;
  const waiting = details.problem ? `Cannot load it: ${details.problem}.` : "Loading…";
  const ofArm = (arm) =>
    h(
      "div.courses",
      { key: arm.key, "data-colour": arm.colour },
      compared.length > 1 && h("h3", armName(arm)),
      charts(arm, history),
    );
  return section(
    "history",
    "Over time",
    "The difference and its interval, as each day's sessions are added",
    history ? compared.map(ofArm) : h("p.quiet", waiting),
  );
}

/** They start on the first day that had enough sessions for an interval. */
function charts(arm, history) {
  const isKnown = ({ variant, interval }) => variant === arm.key && interval;
  const first = history.findIndex(({ comparisons }) => comparisons.some(isKnown));
  const days = history.slice(first);
  if (days.length < 2) return h("p.quiet", "A chart needs two days that have an interval.");
  const courses = (arm.decision ? arm.required : arm.others.toSorted(verdictsFirst))
    .map((row) => ({ row, points: pointsOf(days, arm, row) }))
    .filter(({ points }) => points.some((point) => point.interval));
  const drawn = courses.map(chart);
  const rest = arm.decision ? [] : drawn.splice(FIRST_CHARTS);
  return [
    h("div.charts", drawn),
    rest.length > 0 &&
      h("details.more", h("summary", counted(rest.length, "more metric")), h("div.charts", rest)),
    figures(days, courses),
  ];
}

const hasVerdict = ({ verdict }) => verdict === "higher" || verdict === "lower";
const verdictsFirst = (one, other) => hasVerdict(other) - hasVerdict(one);

/** A day is a date of the calendar, which must not shift with the reader's time zone. */
const dayOf = ({ date }) => new Date(`${date}T00:00`);

function pointsOf(history, arm, { metric }) {
  const [first, last] = [history[0], history.at(-1)].map(dayOf);
  return history.map((point) => ({
    ...point.comparisons.find((each) => each.variant === arm.key && each.metric === metric.key),
    day: dayOf(point),
    x: (100 * (dayOf(point) - first)) / (last - first),
  }));
}

/** Early intervals are wide enough to flatten the rest, so the scale goes by the later half. */
function heightsOf(points, limit) {
  const later = points.slice(Math.floor(points.length / 2));
  const values = [0, limit ?? 0, ...later.flatMap(({ interval }) => interval ?? [])];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (value) => 85 - (70 * (value - low)) / (high - low || 1);
}

function chart({ row, points }) {
  const [limit, known] = [limitOf(row), points.filter((point) => point.interval)];
  const y = heightsOf(known, limit);
  const trace = (valueOf) => known.map((point) => `${point.x},${y(valueOf(point))}`);
  const edge = (side) => trace(({ interval }) => interval[side]);
  const level = (kind, at) => h(`line.${kind}`, { x1: 0, x2: 100, y1: y(at), y2: y(at) });
  const [top, bottom] = row.metric.better === "higher" ? [y(limit), 100] : [0, y(limit)];
  const end = known.at(-1);
  return h(
    "figure.chart",
    { key: row.metric.key },
    h("figcaption", name(row.metric.title), h("span.figure", withMinus(row.text.difference))),
    h(
      "svg",
      { "aria-hidden": "true" },
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        limit !== null && [
          h("rect.zone", { y: top, width: 100, height: bottom - top }),
          level("limit", limit),
        ],
        h("path.band", { d: `M${[...edge(0), ...edge(1).reverse()].join(" ")}Z` }),
        level("zero", 0),
        h("path.course", { d: `M${trace(({ difference }) => difference).join(" ")}` }),
      ),
      h("circle.estimate", { cx: `${end.x}%`, cy: `${y(end.difference)}%`, r: "0.25em" }),
      h("text", { x: -4, y: `${y(0)}%`, dy: "0.35em" }, "0"),
    ),
    h(
      "p.days.quiet",
      [points[0], points.at(-1)].map((point) => h("span", day(point.day))),
    ),
  );
}

function figures(history, courses) {
  const cell = ({ text, interval }) =>
    h(
      "td.number",
      withMinus(text?.difference ?? "-"),
      h("small", interval && withMinus(text.interval)),
    );
  const line = (point, index) =>
    h(
      "tr",
      h("th", { scope: "row" }, day(dayOf(point))),
      h("td.number", count(point.sessions)),
      courses.map(({ points }) => cell(points[index])),
    );
  const titles = ["Sessions", ...courses.map(({ row }) => name(row.metric.title))];
  return h(
    "details",
    h("summary", "Each day's figures"),
    h(
      "div.scrolls",
      { tabindex: 0, role: "group", "aria-label": "Each day's figures" },
      h(
        "table.listing",
        h(
          "thead",
          h(
            "tr",
            h("th", "Up to"),
            titles.map((title) => h("th.number", title)),
          ),
        ),
        h("tbody", history.map(line)),
      ),
    ),
  );
}
