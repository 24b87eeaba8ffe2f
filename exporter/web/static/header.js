// The bar at the top: what is shown, how fresh it is, and the token.

import { hasToken } from "./api.js";
import { h } from "./dom.js";
import { enterToken, forgetToken, togglePause } from "./store.js";
import { moment } from "./text.js";

const SCOPES = { replica: "One replica", fleet: "Whole fleet" };

export function header(state) {
  const { kind, missing } = state.results?.scope ?? {};
  const scope = missing?.length ? "Part of the fleet" : SCOPES[kind];
  const [pulse, words] = freshness(state);
  return h(
    "header.bar",
    h("a.home", { href: "#" }, h("img", { src: "static/icon.svg", alt: "" }), "A/B results"),
    scope && h("span.scope.tag", scope),
    h("span.freshness", { "data-pulse": pulse }, words),
    h("button", { type: "button", onclick: togglePause }, state.isPaused ? "Resume" : "Pause"),
    tokenMenu(),
  );
}

function freshness({ receivedAt, problem, isStale, isPaused, results }) {
  if (!receivedAt) return problem ? ["stale", "No answer"] : ["paused", "Waiting"];
  // A fleet's figures are as old as its newest scrape.
  const { asOf, stale } = results?.scope ?? {};
  const when = moment(asOf ? new Date(asOf) : receivedAt);
  if (isStale || stale) return ["stale", `Stale since ${when}`];
  return isPaused ? ["paused", `Paused at ${when}`] : ["live", `Live · ${when}`];
}

function tokenMenu() {
  const close = (inside) => {
    const menu = inside.closest("details");
    menu.open = false;
    menu.querySelector("summary").focus();
  };
  const use = (form, token) => {
    form.reset();
    close(form);
    return token ? enterToken(token) : forgetToken();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    use(event.target, event.target.elements.token.value.trim());
  };
  return h(
    "details.token",
    {
      ontoggle: ({ target }) => target.open && target.querySelector("input").focus(),
      onkeydown({ key, target }) {
        if (key === "Escape") close(target);
      },
    },
    h("summary", hasToken() ? "Token in use" : "Token"),
    h(
      "form.card",
      { onsubmit },
      h(
        "label",
        { for: "token" },
        "A token shows the sessions that it may see. It is kept until this tab closes.",
      ),
      // It has no name, so no submission could ever carry it.
      h("input", { id: "token", type: "password", autocomplete: "off", required: true }),
      h("button.primary", "Use token"),
      hasToken() &&
        h("button", { type: "button", onclick: ({ target }) => use(target.form, "") }, "Forget"),
    ),
  );
}
