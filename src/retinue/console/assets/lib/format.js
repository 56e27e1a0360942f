// Numbers, times and names, as people read them.

import { now } from "./api.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export const NONE = "–";
export const number = (amount) => whole.format(amount);
export const compact = (amount) => (amount < 10000 ? whole.format(amount) : short.format(amount));
export const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const percent = (share) => `${+(share * 100).toFixed(share < 0.1 ? 1 : 0)}%`;
export const tokens = (usage) => (usage.total_tokens ? compact(usage.total_tokens) : NONE);
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

export function dollars(usd) {
  if (!usd) return NONE;
  if (usd < 0.0001) return "<$0.0001";
  const digits = usd < 1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${Math.round(Math.max(seconds, 0) * 1000)}ms`;
  if (seconds < 59.95) return `${+seconds.toFixed(1)}s`;
  const total = Math.round(seconds);
  const parts = [
    [total / 86400, "d"],
    [(total / 3600) % 24, "h"],
    [(total / 60) % 60, "m"],
    [total % 60, "s"],
  ];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const kept = parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  return kept.map(([amount, unit]) => Math.floor(amount) + unit).join(" ");
}

/** Of anything with `started_at` and `ended_at`. */
export function elapsed({ started_at, ended_at }) {
  if (!started_at) return NONE;
  const seconds = ((ended_at ? Date.parse(ended_at) : now()) - Date.parse(started_at)) / 1000;
  return duration(ended_at || seconds < 1 ? seconds : Math.floor(seconds));
}

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function ago(time) {
  const seconds = (Date.parse(time) - now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 1 ? "in under a minute" : "just now";
  return relative.format(Math.round(seconds / size), unit);
}

export const isObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function oneLine(value) {
  const flat = (one) => (typeof one === "string" ? one : JSON.stringify(one)).slice(0, 300);
  if (!isObject(value)) return flat(value);
  return Object.entries(value)
    .slice(0, 12)
    .map(([name, item]) => `${name}: ${flat(item)}`)
    .join(" · ");
}
