// How long turns take in each arm. A mean hides the slow ones.

import { h } from "./dom.js";
import { armName } from "./marks.js";
import { section, totalsHint } from "./section.js";
import { share } from "./text.js";

const UNITS = [
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

export function turnTimesSection(experiment) {
  const arms = experiment.arms.filter((arm) => arm.turnTime);
  if (!arms.length) return null;
  return section(
    "turn-times",
    "Turn times",
    totalsHint(experiment) || "The share of each arm's turns that took so long",
    h("div.turn-times", histogram(arms), h("div.percentiles", arms.map(percentiles))),
  );
}

function percentiles(arm) {
  const fact = (term, text) => h("div", h("dt.quiet", term), h("dd.figure", text));
  const { medianText, p95Text } = arm.turnTime;
  return h(
    "div",
    { key: arm.key },
    h("h3", armName(arm)),
    h("dl", fact("Median", medianText), fact("95th percentile", p95Text)),
  );
}

/** Arms differ in size, so bars are shares. Empty buckets at either end are left out. */
function histogram(arms) {
  const shares = arms.map(({ turnTime: { histogram } }) => {
    const all = histogram.reduce((sum, { turns }) => sum + turns, 0);
    return histogram.map(({ turns }) => turns / all);
  });
  const tallest = Math.max(...shares.flat());
  const buckets = arms[0].turnTime.histogram.map(({ upToMs }, index, all) => ({
    title: range(all[index - 1]?.upToMs ?? 0, upToMs),
    parts: shares.map((each) => each[index]),
  }));
  const isUsed = ({ parts }) => parts.some(Boolean);
  const column = (part, index) => {
    const height = (88 * part) / tallest;
    const { colour, key } = arms[index];
    return h(
      "svg",
      { key },
      h("rect", {
        y: `${100 - height}%`,
        width: "100%",
        height: `${height}%`,
        "data-colour": colour,
      }),
      part > 0 && h("text", { x: "50%", y: `${100 - height}%`, dy: "-0.4em" }, rounded(part)),
    );
  };
  const bucket = ({ title, parts }) => {
    const words = parts.map((part, index) => `${arms[index].title} ${share(part)}`);
    return h(
      "div.bucket",
      { key: title, role: "img", "aria-label": `${title}: ${words.join(", ")}` },
      h("div", parts.map(column)),
      h("span.quiet.figure", title),
    );
  };
  return h(
    "div.histogram.scrolls",
    { tabindex: 0, role: "group", "aria-label": "Histogram of turn times" },
    buckets.slice(buckets.findIndex(isUsed), buckets.findLastIndex(isUsed) + 1).map(bucket),
  );
}

const rounded = (part) => (part < 0.01 ? "<1%" : `${Math.round(100 * part)}%`);

function range(fromMs, toMs) {
  const [size, unit] = UNITS.find(([size]) => fromMs >= size) ?? UNITS.at(-1);
  return toMs === null
    ? `over ${fromMs / size} ${unit}`
    : `${fromMs / size}-${toMs / size} ${unit}`;
}
