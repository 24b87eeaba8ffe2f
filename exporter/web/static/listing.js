// The pages of one list of sessions.

import { getResults } from "./api.js";

const PAGE_SIZE = 10;

export class Listing {
  #request = 0;
  #olderPage = null; // asked for, and not yet here

  constructor(onChange) {
    this.onChange = onChange;
    this.clear({});
  }

  clear(filter = this.filter) {
    this.#request += 1;
    this.#olderPage = null;
    Object.assign(this, { filter, sessions: null, nextPage: null, isHeld: false, problem: null });
  }

  /** Follows the newest sessions, unless the reader has gone further back. */
  async refresh() {
    if (this.#olderPage) await this.#load({ page: this.#olderPage }, this.sessions);
    else if (!this.isHeld) await this.#load({}, []);
  }

  async showNewest() {
    [this.isHeld, this.#olderPage] = [false, null];
    await this.refresh();
  }

  async showOlder() {
    if (!this.nextPage) return;
    [this.isHeld, this.#olderPage] = [true, this.nextPage];
    await this.refresh();
  }

  async #load(position, before) {
    const request = ++this.#request;
    const parameters = { ...this.filter, ...position, limit: PAGE_SIZE, only: "sessions" };
    const change = await getResults(parameters).then(
      ({ sessions, nextPage, sessionsProblem }) =>
        sessions
          ? { sessions: [...before, ...sessions], nextPage, problem: null }
          : { problem: sessionsProblem ?? "the logs are being replayed" },
      (error) => ({ problem: error.message }),
    );
    if (request !== this.#request) return;
    if (!change.problem) this.#olderPage = null;
    Object.assign(this, change);
    this.onChange();
  }
}
