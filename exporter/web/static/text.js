// Names, counts and times. The figures of the analysis arrive already written.

import { h } from "./dom.js";

const LOCALE = "en-US"; // as in those figures
const WHOLE = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const SHARE = new Intl.NumberFormat(LOCALE, { style: "percent", maximumSignificantDigits: 3 });
const TIME = new Intl.DateTimeFormat(LOCALE, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(LOCALE, { month: "short", day: "numeric" });

export const NOTHING = "–";

export const count = WHOLE.format;

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const share = (value) => (value === null ? NOTHING : SHARE.format(value));

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const withMinus = (figure) => (figure === "-" ? NOTHING : figure.replaceAll("-", "−"));

export function moment(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? TIME.format(date) : `${DAY.format(date)}, ${TIME.format(date)}`;
}

/** A name that users chose: of any length, and in any direction. */
export const name = (text) => h("bdi.name", { title: text }, text);

/** A sentence of ours, in which backticks mark what to type. */
export function advice(text) {
  const sentence = text[0].toUpperCase() + text.slice(1);
  return sentence.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}
