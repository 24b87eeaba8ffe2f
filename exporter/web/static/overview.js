// Every experiment's headlines on one screen, when there are too many cards for that.

import { h } from "./dom.js";
import { headlines } from "./headline.js";
import { armsOf, idOf, titleOf } from "./model.js";
import { name } from "./text.js";

export function overview(experiments) {
  return h("nav.overview", { "aria-label": "Experiments" }, experiments.map(tile));
}

function tile(experiment) {
  const id = idOf(experiment);
  return h(
    "a.card",
    { key: id, href: `#${id}` },
    h("span.eyebrow", name(titleOf(experiment))),
    headlines(armsOf(experiment)),
  );
}
