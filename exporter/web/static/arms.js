// The arms side by side, and their split against the declared weights.

import { h } from "./dom.js";
import { armName, bar, note } from "./marks.js";
import { section } from "./section.js";
import { counted, dollars, dotted, name, share } from "./text.js";

export function armsSection({ arms, analysis }) {
  return section(
    "arms",
    "Arms",
    analysis.unit && `Each ${analysis.unit} is taken to be independent of the others`,
    h(
      "div.split-bars",
      { "aria-hidden": "true" },
      splitBar(arms, "Sessions", "observedShare"),
      splitBar(arms, "Declared", "declaredShare"),
    ),
    h("div.columns", arms.map(armColumn)),
    analysis.sampleRatio.mismatch &&
      note("warning", "The split does not match the declared weights."),
  );
}

function armColumn(arm) {
  const { sessions, observedShare, declaredShare } = arm.analysed;
  const key = arm.key !== arm.title && arm.key;
  const role = arm.isControl && arm.key !== "control" && "the control";
  return h(
    "div.arm",
    { key: arm.key },
    h("h3", armName(arm), h("span.quiet", name(dotted(key, role)))),
    h(
      "p.split",
      h("strong.figure", share(observedShare)),
      declaredShare !== null && h("span.quiet", `${share(declaredShare)} declared`),
      h("span.quiet", counted(sessions, "session")),
    ),
    arm.description ? h("p.quiet", { dir: "auto" }, arm.description) : null,
    h("p.cost", `Cost in all: ${arm.costText}`),
    costByModel(arm),
  );
}

function costByModel({ costUsdByModel, colour }) {
  const parts = Object.entries(costUsdByModel).sort((one, other) => other[1] - one[1]);
  const whole = parts.reduce((sum, [, cost]) => sum + cost, 0);
  const line = ([model, cost]) =>
    h(
      "li",
      { key: model },
      name(model),
      bar(cost / whole, colour),
      h("span.figure", dollars(cost)),
      h("span.figure.quiet", `${share(cost / whole)} of the cost`),
    );
  return parts.some(([model]) => model !== "unknown") && h("ul.ranking", parts.map(line));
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
