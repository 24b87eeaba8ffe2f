// The arms side by side, and their split against the declared weights.

import { h } from "./dom.js";
import { armName, mark } from "./marks.js";
import { counted, dotted, share } from "./text.js";

export function armsSection(arms, { mismatch }) {
  return h(
    "section.arms",
    { "aria-label": "Arms" },
    h(
      "div.split-bars",
      { "aria-hidden": "true" },
      splitBar(arms, "Sessions", "observedShare"),
      splitBar(arms, "Declared", "declaredShare"),
    ),
    mismatch && h("p.mismatch", mark("warning"), "The split does not match the declared weights."),
    h("div.columns", arms.map(armColumn)),
  );
}

function armColumn(arm) {
  const { sessions, observedShare, declaredShare } = arm.analysed;
  const key = arm.key !== arm.title && arm.key;
  const role = arm.isControl && arm.key !== "control" && "the control";
  return h(
    "div.arm",
    { key: arm.key },
    h("h3", armName(arm), h("span.quiet.key", dotted(key, role))),
    h(
      "p.split",
      h("strong", share(observedShare)),
      declaredShare !== null && h("span.quiet", `${share(declaredShare)} declared`),
      h("span.quiet", counted(sessions, "session")),
    ),
    arm.description ? h("p.quiet.description", { title: arm.description }, arm.description) : null,
  );
}

function splitBar(arms, title, field) {
  let taken = 0;
  const parts = arms.map(({ analysed, colour }) => {
    const [x, width] = [taken, 100 * (analysed[field] ?? 0)];
    taken += width;
    return h("rect", { x: `${x}%`, width: `${width}%`, height: "100%", "data-colour": colour });
  });
  return taken > 0 && [h("span", title), h("svg", parts)];
}
