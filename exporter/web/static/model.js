// An experiment's JSON, joined up for drawing.

import { addressOf } from "./route.js";
import { prose } from "./text.js";

const COLOURS = 5; // besides the control's grey

export function experimentAt({ agent, name }, results) {
  return results?.experiments.find((each) => (each.agent ?? "") === agent && each.name === name);
}

/** `arms` has the control first, and `compared` those that are compared with it. */
export function modelOf(experiment) {
  const { agent, name, analysis } = experiment;
  const arms = armsOf(experiment);
  const names = [...arms, ...analysis.metrics].map(({ title }) => title);
  return {
    ...experiment,
    title: agent ? `${agent} / ${name}` : name,
    address: addressOf({ agent, name }),
    arms,
    control: arms[0],
    compared: arms.filter((arm) => arm.headline),
    say: (sentence) => prose(sentence, names),
  };
}

function armsOf({ variants, analysis }) {
  const isControl = (variant) => variant.key === analysis.control;
  return variants
    .toSorted((one, other) => isControl(other) - isControl(one))
    .map((variant, index) => {
      const isOwn = (each) => each.variant === variant.key;
      const decision = analysis.decisions.find(isOwn);
      const rows = rowsOf(variant.key, analysis, analysis);
      const required = (decision?.requirements ?? []).map((requirement) => ({
        ...rows.find((row) => row.metric.key === requirement.metric),
        requirement,
      }));
      return {
        ...variant,
        title: variant.label || variant.key,
        isControl: isControl(variant),
        colour: index && ((index - 1) % COLOURS) + 1,
        analysed: analysis.arms.find(isOwn),
        headline: analysis.headlines.find(isOwn),
        decision,
        required,
        others: rows.filter((row) => !required.some(({ metric }) => metric === row.metric)),
      };
    });
}

/** A variant's comparisons in the whole analysis or in one segment, each with both arms' means. */
export function rowsOf(variant, { arms, comparisons }, { metrics, control, decisions }) {
  const means = (key) => arms.find((arm) => arm.variant === key).meanTexts;
  return comparisons
    .filter((comparison) => comparison.variant === variant)
    .map((comparison) => ({
      ...comparison,
      metric: metrics.find(({ key }) => key === comparison.metric),
      before: means(control)[comparison.metric],
      after: means(variant)[comparison.metric],
      // With no decision declared, nothing gets a green tick: cheaper may not be better.
      tone: comparison.tone === "better" && !decisions.length ? "differs" : comparison.tone,
    }));
}
