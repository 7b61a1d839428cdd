// Numbers, durations and names, as people read them.

import { visible } from "./json.js";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DIGITS = { maximumSignificantDigits: 3 };

export const NONE = "–";

export const number = (value, places = 2) => value.toLocaleString("en", { maximumFractionDigits: places });
export const score = (value) => (value == null ? NONE : value.toFixed(2));
export const percent = (share, places = 0) => (share == null ? NONE : `${number(share * 100, places)}%`);
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const oneOf = (names) => new Intl.ListFormat("en", { type: "disjunction" }).format(names.map(visible));
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** The engine's reasons are in lower case. One that starts with a name must keep it as it is. */
export const sentence = (reason) =>
  visible(reason).replace(/^(it|its|the|there|no|nothing|too|what|approved|rejected) /, capital);
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const day = (time) => DAY.format(new Date(time));
export const timeOfDay = (time) => TIME.format(new Date(time));

/** Two places, or three digits of a cost below 1, so that a cheap call does not read as free. */
export function cost(value) {
  const coarse = value >= 1 || value === Number(value.toFixed(2));
  return value.toLocaleString("en", coarse ? { minimumFractionDigits: 2, maximumFractionDigits: 2 } : DIGITS);
}

/** `0.42`, or `at least 0.42` if some model calls have no price. Null if nothing was spent. */
export function runCost({ cost: known, unpriced }) {
  if (!known) return unpriced ? "unknown" : null;
  return `${unpriced ? "at least " : ""}${cost(known)}`;
}

/** `cost 0.42, 12,000 tokens, 9 model calls`, from a run's counters. */
export function spend(counters) {
  const { tokens, model_calls, unpriced } = counters;
  const parts = [
    runCost(counters) && `cost ${runCost(counters)}`,
    tokens && count(tokens, "token"),
    model_calls && count(model_calls, "model call"),
  ];
  return parts.filter(Boolean).join(", ") + (unpriced ? ` (${number(unpriced)} with no known price)` : "");
}

/** `45s`, `12m` or `3h 20m`. */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const index = UNITS.findIndex(([unit, size]) => seconds >= size || unit === "s");
  const [unit, size] = UNITS[index];
  const whole = `${Math.floor(seconds / size)}${unit}`;
  if (size <= 60) return whole;
  const [nextUnit, nextSize] = UNITS[index + 1];
  const rest = Math.floor((seconds % size) / nextSize);
  return rest ? `${whole} ${rest}${nextUnit}` : whole;
}
