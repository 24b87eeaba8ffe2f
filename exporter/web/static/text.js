// Names, counts and times. The figures of the analysis arrive already written.

import { h } from "./dom.js";

const LOCALE = "en-US"; // as in those figures
const WHOLE = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const SHARE = new Intl.NumberFormat(LOCALE, { style: "percent", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat(LOCALE, {
  style: "currency",
  currency: "USD",
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
});
const TIME = new Intl.DateTimeFormat(LOCALE, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(LOCALE, { month: "short", day: "numeric" });
const DAY_AND_YEAR = new Intl.DateTimeFormat(LOCALE, { dateStyle: "medium" });
// What could disturb the sentence around a name: a backtick, or a script that may run from the right.
const UNRULY = /[`\u0590-\u{10ffff}]/u;

export const NOTHING = "–";

export const count = WHOLE.format;

export const dollars = DOLLARS.format;

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const share = (value) => (value === null ? NOTHING : SHARE.format(value));

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const withMinus = (figure) => (figure === "-" ? NOTHING : figure.replaceAll("-", "−"));

export function day(date) {
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DAY_AND_YEAR).format(date);
}

export function moment(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? TIME.format(date) : `${day(date)}, ${TIME.format(date)}`;
}

/** A name that users chose: of any length, and in any direction. */
export const name = (text) => h("bdi.name", text);

/** A sentence of ours. Backticks mark what to type, and each of `names` keeps its place in it. */
export function prose(text, names = []) {
  const unruly = names.filter((each) => UNRULY.test(each)).sort((a, b) => b.length - a.length);
  const escaped = unruly.map((each) => each.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const runs = [[]];
  for (const part of text.split(new RegExp(`(${[...escaped, "`"].join("|")})`))) {
    if (unruly.includes(part)) runs.at(-1).push(name(part));
    else if (part === "`") runs.push([]);
    else if (part) runs.at(-1).push(part);
  }
  return runs.map((run, index) => (index % 2 ? h("code", run) : run));
}

export const advice = (text) => prose(text[0].toUpperCase() + text.slice(1));
