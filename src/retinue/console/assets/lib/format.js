// Numbers, times and names, as people read them.

import { now } from "./api.js";

const fullFormat = new Intl.NumberFormat("en");
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relativeFormat = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/** Shown in place of a missing figure. */
export const NONE = "–";
/** `12,345` */
export const number = (amount) => fullFormat.format(amount);
/** `9,999`, then `12.3K` */
export const compact = (amount) => (amount < 10000 ? fullFormat.format(amount) : compactFormat.format(amount));
/** `1 task`, `2 tasks` */
export const pluralize = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
/** `0.4` as `40%` */
export const percent = (share) => `${+(share * 100).toFixed(share < 0.1 ? 1 : 0)}%`;
/** The total tokens of a usage. */
export const tokens = (usage) => (usage.total_tokens ? compact(usage.total_tokens) : NONE);
/** The share of a usage's input that came from a prompt cache, or false if none did. */
export const cachedShare = (usage) => usage.cached_tokens > 0 && percent(usage.cached_tokens / usage.input_tokens);
/** `needs_review` as `Needs review` */
export const humanize = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** `$0.0123`, `$1.23` */
export function dollars(usd) {
  if (!usd) return NONE;
  if (usd < 0.0001) return "<$0.0001";
  const digits = usd < 1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** `512 B`, `12 kB`, `1.5 MB` */
export function fileSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${number(+(bytes / 1e6).toFixed(1))} MB`;
}

/** `120ms`, `1.5s`, `2h 5m` */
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

/** How long a run, task, attempt or call took, or has taken so far. */
export function elapsed({ started_at, ended_at }) {
  if (!started_at) return NONE;
  const seconds = ((ended_at ? Date.parse(ended_at) : now()) - Date.parse(started_at)) / 1000;
  return duration(ended_at || seconds < 1 ? seconds : Math.floor(seconds));
}

/** A date and time in the reader's locale. */
export const dateTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** `5 min. ago`, `in 2 hr.` */
export function ago(time) {
  const seconds = (Date.parse(time) - now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > 1 ? "in under a minute" : "just now";
  return relativeFormat.format(Math.round(seconds / size), unit);
}

/** Whether the value is a JSON object. */
export const isObject = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
/** A string as it is, and any other value as indented JSON. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** Whether two JSON values are equal. The order of an object's keys does not count. */
export function sameValue(one, other) {
  if (![isObject, Array.isArray].some((isKind) => isKind(one) && isKind(other))) {
    return JSON.stringify(one) === JSON.stringify(other);
  }
  const names = Object.keys(one);
  return (
    names.length === Object.keys(other).length &&
    names.every((name) => Object.hasOwn(other, name) && sameValue(one[name], other[name]))
  );
}

/** A short preview of any JSON value. */
export function oneLine(value, depth = 0) {
  if (typeof value === "string") return value.slice(0, 300);
  const entries = value && typeof value === "object" ? Object.entries(value) : [];
  if (!entries.length) return JSON.stringify(value);
  if (depth > 2) return "…";
  const isList = Array.isArray(value);
  const parts = entries.slice(0, 12).map(([name, item]) => (isList ? "" : `${name}: `) + oneLine(item, depth + 1));
  const text = [...parts, ...(entries.length > parts.length ? ["…"] : [])].join(isList ? ", " : " · ");
  return depth ? `(${text.slice(0, 300)})` : text;
}
