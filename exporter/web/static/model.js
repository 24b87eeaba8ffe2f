// An experiment's JSON, joined up for drawing.

const COLOURS = 5; // besides the control's grey

export const titleOf = ({ agent, name }) => (agent ? `${agent} / ${name}` : name);

export const idOf = ({ agent, name }) => [agent ?? "", name].map(encodeURIComponent).join("/");

/** The control first. Each has its totals, its analysis, and its comparisons with the control. */
export function armsOf({ variants, analysis }) {
  const isControl = (variant) => variant.key === analysis.control;
  const metrics = new Map(analysis.metrics.map((metric) => [metric.key, metric]));
  return [...variants]
    .sort((one, other) => isControl(other) - isControl(one))
    .map((variant, index) => ({
      ...variant,
      title: variant.label || variant.key,
      isControl: isControl(variant),
      letter: index < 26 ? String.fromCharCode(65 + index) : String(index + 1),
      colour: index && ((index - 1) % COLOURS) + 1,
      analysed: analysis.arms.find((arm) => arm.variant === variant.key),
      headline: analysis.headlines.find((headline) => headline.variant === variant.key),
      comparisons: analysis.comparisons
        .filter((comparison) => comparison.variant === variant.key)
        .map((comparison) => titled(comparison, metrics.get(comparison.metric), analysis)),
    }));
}

/** With no decision declared, nothing gets a green tick: cheaper may not be better. */
function titled(comparison, { title }, { decisions }) {
  const tone = comparison.tone === "better" && !decisions.length ? "differs" : comparison.tone;
  return { ...comparison, title, tone, isHint: comparison.reason === "not_chosen" };
}
