// Why an arm does worse: its failures by code and by tool, each a link to its sessions.

import { h } from "./dom.js";
import { armName, bar } from "./marks.js";
import { addressOf } from "./route.js";
import { section, totalsHint } from "./section.js";
import { showSessions } from "./sessions.js";
import { count, counted, name, share } from "./text.js";

const FIRST_CAUSES = 4;

export function failuresSection(experiment, { route }) {
  const { arms } = experiment;
  // Arms differ in size, so bars show shares of all turns or of all calls, on one scale.
  const worst = (causesOf) => Math.max(...arms.flatMap(causesOf).map(({ rate }) => rate));
  const column = (arm) => {
    const link = (filter, ...words) => {
      const href = addressOf({ ...route, filter: { variant: arm.key, ...filter } });
      return h("a", { href, onclick: showSessions }, words);
    };
    const total = (number, filter, words) => (number ? link(filter, words) : h("span", words));
    const { turns, turnCancellations, toolErrors, toolCalls } = arm.metrics;
    const failed = `${count(arm.errorTurns)} of ${counted(turns, "turn")} failed`;
    const errors = `${counted(toolErrors, "error")} in ${counted(toolCalls, "tool call")}`;
    return h(
      "div.causes",
      { key: arm.key },
      h("h3", armName(arm)),
      h(
        "h4",
        total(arm.errorTurns, { failed: true }, failed),
        turnCancellations > 0 && h("span.quiet", `${count(turnCancellations)} cancelled`),
        arm.analysed.means.openTurnsPerSession > 0 && link({ hung: true }, "Hung turns"),
      ),
      ranking(codesOf(arm), worst(codesOf), arm, link),
      toolCalls > 0 && [
        h("h4", total(toolErrors, { toolErrors: true }, errors)),
        ranking(toolsOf(arm), worst(toolsOf), arm, link),
      ],
    );
  };
  const hint = totalsHint(experiment) || "Each link lists the sessions behind it";
  return section("failures", "Failures", hint, h("div.columns", arms.map(column)));
}

function codesOf({ failuresByCode, metrics: { turns } }) {
  return Object.entries(failuresByCode).map(([code, number]) => ({
    ...cause(code, number, turns),
    filter: { failureCode: code },
    context: `${share(number / turns)} of turns`,
  }));
}

function toolsOf({ toolErrorsByTool, toolCallsByTool, metrics }) {
  // While some calls are of an unknown tool, a share of the others would be too high.
  const calls = new Map(toolCallsByTool.unknown ? [] : Object.entries(toolCallsByTool));
  return Object.entries(toolErrorsByTool).map(([tool, number]) => ({
    ...cause(tool, number, metrics.toolCalls),
    filter: { tool },
    context: calls.has(tool) && `${share(number / calls.get(tool))} of its calls`,
  }));
}

const cause = (title, number, all) => ({ title, number, rate: number / Math.max(all, number) });

function ranking(causes, worst, arm, link) {
  const rows = causes
    .toSorted((one, other) => other.number - one.number)
    .map(({ title, number, rate, filter, context }) =>
      h(
        "li",
        { key: title },
        link(filter, name(title)),
        bar(rate / worst, arm.colour),
        h("span.figure", count(number)),
        h("span.figure.quiet", context),
      ),
    );
  const rest = rows.splice(FIRST_CAUSES);
  return [
    h("ul.ranking", rows),
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("ul.ranking", rest)),
  ];
}
