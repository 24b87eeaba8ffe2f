// The address holds what is shown: `#agent/experiment?filters`, or only `#` for the overview.

/** Those that narrow the list of sessions, under the names that `/v1/abs` gives them. */
export const FILTERS = ["variant", "failed", "toolErrors", "hung", "failureCode", "tool"];

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const [agent, name] = path.split("/").map(decoded);
  const given = [...new URLSearchParams(query)];
  const filter = Object.fromEntries(given.filter(([key]) => FILTERS.includes(key)));
  return { agent, name, filter, by: new URLSearchParams(query).get("by") };
}

export function addressOf({ agent, name, filter, by }) {
  const path = name ? [agent ?? "", name].map(encodeURIComponent).join("/") : "";
  const query = String(new URLSearchParams({ ...(by && { by }), ...filter }));
  return `#${path}${query && "?"}${query}`;
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // an address that was cut short in the middle of an escape
  }
}
