// The shapes and names that say what the colours say.

import { h } from "./dom.js";
import { name } from "./text.js";

const SHAPES = {
  better: "M7 12.5l3.5 3.5 6.5-7.5",
  worse: "M8 8l8 8M16 8l-8 8",
  mixed: "M12 6v8M8 10h8M8 17.5h8",
  differs: "M7 10h10M7 14h10M14.5 6.5l-5 11",
  undecided: "M7 13c2.5-5 7.5 3 10-2",
  withheld: "M9.5 8v8M14.5 8v8",
  warning: "M12 7v6M12 17v.1",
};

export function mark(tone) {
  return h(
    "svg.mark",
    { viewBox: "0 0 24 24", "aria-hidden": "true", "data-tone": tone },
    h("circle", { cx: 12, cy: 12, r: 11 }),
    h("path", { d: SHAPES[tone] }),
  );
}

export const note = (tone, ...words) => h("p.note", mark(tone), h("span", words));

export const armName = ({ colour, title }) =>
  h("span.arm-name", h("span.swatch", { "data-colour": colour }), name(title));

export function bar(part, colour) {
  const filled = h("rect", { width: `${100 * part}%`, height: "100%", "data-colour": colour });
  return h("svg.bar", { "aria-hidden": "true" }, filled);
}
