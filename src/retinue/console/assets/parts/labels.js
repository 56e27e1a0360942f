// Statuses, times and short facts.

import { h } from "../lib/dom.js";
import { ago, moment, words } from "../lib/format.js";
import { icon } from "./icons.js";

export const STATUSES = [
  "pending",
  "running",
  "retrying",
  "paused",
  "needs_review",
  "succeeded",
  "failed",
  "timed_out",
  "cancelled",
  "skipped",
];

const ICONS = { needs_review: "person", retrying: "again", interrupted: "warning", suspended: "paused" };

export const statusIcon = (status) =>
  h("span.status", { "data-status": status, role: "img", "aria-label": words(status) }, icon(ICONS[status] ?? status));

export const statusPill = (status) =>
  h("span.pill", { "data-status": status }, icon(ICONS[status] ?? status), words(status));

export const when = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));

/** From `{ label: value }`, leaving out what has no value. */
export const facts = (given) =>
  h(
    "dl.facts",
    Object.entries(given).map(([name, value]) => value && h("", h("dt", name), h("dd", value))),
  );

export const section = (title, ...content) => h("section.part", h("h3", title), content);

/** `tone` is the status whose colour it takes. */
export const notice = (tone, symbol, ...content) =>
  h(".notice", { "data-status": tone }, icon(symbol), h(".grow", content));

/** A server's sentence, with what it puts in backticks as code. */
export const sentence = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
