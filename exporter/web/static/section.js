// The card around each part of an experiment.

import { h } from "./dom.js";

export function section(id, title, hint, ...content) {
  return h(
    "section.card",
    { key: id, id, tabindex: -1, "aria-label": title },
    h("header", h("h2", title), hint && h("p.quiet", hint)),
    content,
  );
}

/** The totals cover more than the analysis does once `since` or `until` is set. */
export function totalsHint({ analysis: { since, until } }) {
  return (since || until) && "Of all sessions, not only those analysed";
}
