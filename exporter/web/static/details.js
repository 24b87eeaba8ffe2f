// One experiment's history and segments. They cost the sidecar more than the rest, so they have
// a request of their own, which is made less often and never holds up the status.

import { getResults } from "./api.js";
import { experimentAt } from "./model.js";

const FRESH_MS = 30_000;

export class Details {
  #request = 0;
  #dueAt = 0;

  constructor(onChange) {
    this.onChange = onChange;
    this.clear({});
  }

  /** `wanted` is an experiment's `agent` and `name`, and the key that its segments are `by`. */
  clear(wanted = this.wanted) {
    this.#request += 1;
    this.#dueAt = 0;
    Object.assign(this, { wanted, experiment: null, by: null, problem: null });
  }

  /** Another key of the same experiment leaves the history in place meanwhile. */
  follow(wanted) {
    if (wanted.name !== this.wanted.name || wanted.agent !== this.wanted.agent) this.clear(wanted);
    else if (wanted.by !== this.wanted.by) [this.wanted, this.#dueAt] = [wanted, 0];
  }

  async refresh() {
    const { wanted } = this;
    if (!wanted.name || Date.now() < this.#dueAt) return;
    const request = ++this.#request;
    this.#dueAt = Date.now() + FRESH_MS;
    const change = await getResults({ experiment: wanted.name, by: wanted.by, limit: 0 }).then(
      (results) =>
        results.experiments
          ? { experiment: experimentAt(wanted, results), by: wanted.by, problem: null }
          : { problem: "the logs are being replayed" },
      (error) => ({ problem: error.message }),
    );
    if (request !== this.#request) return;
    if (!change.experiment) this.#dueAt = 0;
    Object.assign(this, change);
    this.onChange();
  }
}
