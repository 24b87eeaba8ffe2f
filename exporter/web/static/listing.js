// The pages of one list of sessions.

import { getResults } from "./api.js";

export class Listing {
  #request = 0;
  #isLoadingOlder = false;

  constructor(filter, limit, onChange) {
    Object.assign(this, { filter, limit, onChange });
    this.clear();
  }

  clear() {
    this.#request += 1;
    Object.assign(this, { sessions: null, nextPage: null, isHeld: false, problem: null });
  }

  /** Follows the newest sessions, unless the reader has gone further back. */
  async refresh() {
    if (!this.isHeld) await this.#load({}, []);
  }

  async filterBy(filter) {
    Object.assign(this, { filter, nextPage: null });
    await this.showNewest();
  }

  async showNewest() {
    this.isHeld = false;
    await this.refresh();
  }

  async showOlder() {
    if (!this.nextPage || this.#isLoadingOlder) return;
    this.isHeld = this.#isLoadingOlder = true;
    await this.#load({ page: this.nextPage }, this.sessions);
    this.#isLoadingOlder = false;
  }

  async #load(position, before) {
    const request = ++this.#request;
    const parameters = { ...this.filter, ...position, limit: this.limit, only: "sessions" };
    const change = await getResults(parameters).then(
      ({ sessions, nextPage, sessionsProblem }) =>
        sessions
          ? { sessions: [...before, ...sessions], nextPage, problem: null }
          : { problem: sessionsProblem ?? "the logs are being replayed" },
      (error) => ({ problem: error.message }),
    );
    if (request !== this.#request) return;
    Object.assign(this, change);
    this.onChange();
  }
}
