// Why an arm does worse: its tool errors by tool, and its failed sessions.

import { h } from "./dom.js";
import { armName } from "./marks.js";
import { idOf } from "./model.js";
import { sessionList, whose } from "./session-list.js";
import { closeFailures, openFailures } from "./store.js";
import { count, counted, dotted, name, share } from "./text.js";

const FIRST_TOOLS = 4;

export function failuresSection(experiment, arms, state) {
  // Arms differ in size, so bars show errors per tool call, on one scale.
  const worst = Math.max(...arms.flatMap(toolsOf).map((tool) => tool.rate));
  const { since, until } = experiment.analysis;
  const extent = (since || until) && "of all sessions, not only those analysed";
  return h(
    "section.failures",
    h("h3.eyebrow", dotted("Tool errors and failed sessions", extent)),
    h(
      "div.columns",
      arms.map((arm) => toolErrors(arm, worst)),
    ),
    h(
      "div.failed",
      arms.map((arm) => failedSessions(experiment, arm, state)),
    ),
  );
}

function toolsOf({ toolErrorsByTool, metrics }) {
  return Object.entries(toolErrorsByTool)
    .map(([tool, errors]) => ({ tool, errors, rate: errors / Math.max(metrics.toolCalls, errors) }))
    .sort((one, other) => other.errors - one.errors);
}

function toolErrors(arm, worst) {
  const { toolErrors, toolCalls } = arm.metrics;
  const rows = toolsOf(arm).map(({ tool, errors, rate }) =>
    h(
      "li",
      { key: tool, title: `${share(rate)} of the arm's tool calls` },
      name(tool),
      h(
        "svg.bar",
        { "aria-hidden": "true" },
        h("rect", { width: `${(100 * rate) / worst}%`, height: "100%", "data-colour": arm.colour }),
      ),
      h("span", count(errors)),
    ),
  );
  const rest = rows.splice(FIRST_TOOLS);
  return h(
    "div.tools",
    { key: arm.key },
    h("h4", armName(arm)),
    h("p.quiet", `${counted(toolErrors, "error")} in ${counted(toolCalls, "tool call")}`),
    h("ul", rows),
    rest.length > 0 && h("details", h("summary", counted(rest.length, "more tool")), h("ul", rest)),
  );
}

function failedSessions(experiment, arm, state) {
  const { turns, turnCancellations } = arm.metrics;
  const key = `${idOf(experiment)}/${arm.key}`;
  const filter = { agent: experiment.agent ?? "", experiment: experiment.name, variant: arm.key };
  const ontoggle = ({ target }) => (target.open ? openFailures(key, filter) : closeFailures(key));
  const totals = dotted(
    `${count(arm.errorTurns)} of ${counted(turns, "turn")} failed`,
    turnCancellations && `${count(turnCancellations)} cancelled`,
  );
  return h(
    "details",
    { key, ontoggle },
    h("summary", armName(arm), h("span.quiet", totals), h("span.action", "Failed sessions")),
    whose(state.results) ? h("p.quiet", whose(state.results)) : null,
    sessionList(state.failures.get(key), state.results),
  );
}
