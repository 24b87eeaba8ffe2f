// A variant's result in a few words, to be read from afar.

import { h } from "./dom.js";
import { mark } from "./marks.js";
import { counted, name } from "./text.js";

const FINDINGS = ["better", "worse", "differs"];
const EARLY = ["too_few_sessions", "too_little_data", "not_chosen"];

export function headlines(arms) {
  const compared = arms.filter((arm) => arm.comparisons.length);
  if (!compared.length) return [headline("", "undecided", "Nothing to compare yet")];
  return compared.map((arm) => {
    const [tone, words] = summary(arm.comparisons);
    return headline(arm.key, tone, name(arm.title), " ", h("strong", words));
  });
}

function headline(key, tone, ...words) {
  return h("p.headline", { key, "data-tone": tone }, mark(tone), h("span", words));
}

function summary(comparisons) {
  const number = (tone) => comparisons.filter((comparison) => comparison.tone === tone).length;
  const [first, ...others] = FINDINGS.filter(number);
  if (first) {
    const words = [
      `${first === "differs" ? "" : "is "}${first} on ${counted(number(first), "metric")}`,
      ...others.map((tone) => `${tone} on ${number(tone)}`),
    ];
    return [others.includes("worse") ? "mixed" : first, words.join(", ")];
  }
  if (comparisons.some(({ reason }) => reason === "open_turns_differ") || !number("undecided")) {
    const isEarly = comparisons.every(({ reason }) => EARLY.includes(reason));
    return isEarly ? ["undecided", "cannot be compared yet"] : ["withheld", "gets no verdict"];
  }
  return ["undecided", "shows no clear difference"];
}
