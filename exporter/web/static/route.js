// The address holds what is shown: `#agent/experiment?filters`, or only `#` for the overview.

// These narrow the list of sessions, under the names that `/v1/abs` gives them.
const FILTERS = ["variant", "failed", "toolErrors", "hung", "failureCode", "tool"];
const OF_SEGMENTS = ["by", "metric"];

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const [agent, name] = path.split("/").map(decoded);
  const given = [...new URLSearchParams(query)];
  const those = (keys) => Object.fromEntries(given.filter(([key]) => keys.includes(key)));
  return { agent, name, filter: those(FILTERS), ...those(OF_SEGMENTS) };
}

export function addressOf({ agent, name, filter, ...ofSegments }) {
  const path = name ? [agent ?? "", name].map(encodeURIComponent).join("/") : "";
  const query = String(new URLSearchParams({ ...ofSegments, ...filter }));
  return `#${path}${query && "?"}${query}`;
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // an address that was cut short in the middle of an escape
  }
}
