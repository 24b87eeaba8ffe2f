// A variant's result in a few words, to be read from afar.

import { h } from "./dom.js";
import { mark } from "./marks.js";
import { name } from "./text.js";

export function headlines(arms) {
  const compared = arms.filter((arm) => arm.headline);
  if (!compared.length) return [headline("", "undecided", "Nothing to compare yet")];
  return compared.map(({ key, title, headline: { tone, text } }) =>
    headline(key, tone, name(title), " ", h("strong", text)),
  );
}

function headline(key, tone, ...words) {
  return h("p.headline", { key, "data-tone": tone }, mark(tone), h("span", words));
}
