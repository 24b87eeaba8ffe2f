// What to do about an experiment, and why. The overview and the experiment both lead with it.

import { h } from "./dom.js";
import { mark, note } from "./marks.js";
import { count, counted, dotted, name } from "./text.js";

/** Each variant's headline with its reason. With no decision, one sentence covers them all. */
export function statuses({ compared, analysis, say }) {
  const shared = !analysis.decisions.length && h("p.sentence", say(analysis.conclusion));
  if (!compared.length) return status("", "undecided", "Nothing to compare yet", shared);
  const each = compared.map(({ key, title, headline, decision }) =>
    status(
      key,
      headline.tone,
      [name(title), " ", h("strong", headline.text)],
      [
        decision && h("p.sentence", say(decision.text)),
        decision?.action && h("p.action", say(decision.action)),
        compared.length === 1 && shared,
      ],
    ),
  );
  return [each, compared.length > 1 && shared];
}

function status(key, tone, words, reason) {
  return h("div.status", { key, "data-tone": tone }, mark(tone), h("p.headline", words), reason);
}

export function ending({ ended, say }) {
  return ended && h("p.ending", say(ended.text));
}

/** What is wrong with the experiment's setup or its fleet. */
export function warnings({ notes, fleet, say }) {
  return [...notes, ...(fleet?.notes ?? [])].map((text) => note("warning", say(text)));
}

export function tags({ ended, retired }) {
  return [ended && h("span.tag", "Ended"), retired && h("span.tag", "Retired")];
}

export function extent({ analysis, skipped, fleet }) {
  const sessions = analysis.arms.reduce((sum, arm) => sum + arm.sessions, 0);
  return h(
    "p.extent.quiet",
    dotted(
      `${counted(sessions, "session")} analysed${analysis.unit === "user" ? " by user" : ""}`,
      analysis.since && `since ${analysis.since}`,
      analysis.until && `until ${analysis.until}`,
      skipped && `${count(skipped)} skipped`,
      fleet && counted(fleet.replicas, "replica"),
    ),
  );
}
