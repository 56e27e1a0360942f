// Statuses, times and short facts.

import { withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, dateTime, humanize, number } from "../lib/format.js";
import { icon } from "./icons.js";

/** The statuses of runs and tasks, in the order in which they are listed. */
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

/** A status as a coloured icon. */
export const statusIcon = (status) =>
  h(
    "span.status",
    { "data-status": status, role: "img", "aria-label": humanize(status) },
    icon(ICONS[status] ?? status),
  );

/** A status as an icon with its name. */
export const statusPill = (status) =>
  h("span.pill", { "data-status": status }, icon(ICONS[status] ?? status), humanize(status));

/** For a run that has succeeded although tasks of it failed: how many did. */
export const failedTasks = ({ status, failed_tasks: count }) =>
  status === "succeeded" &&
  count > 0 &&
  h("span.tag.partial", `${number(count)} ${count === 1 ? "task" : "tasks"} failed`);

/** A run's labels, each a link to the runs that have it. */
export const labelLinks = ({ labels }) =>
  Object.entries(labels).map((pair) =>
    h("a.tag.run-label", { href: withQuery("/runs", { label: pair.join("=") }) }, pair.join("=")),
  );

/** `5 min. ago`, with the exact time as a tooltip. */
export const relativeTime = (time) => h("time", { datetime: time, title: dateTime(time) }, ago(time));

/** A list of labels and values, from `{ label: value }`. It leaves out the labels that have no value. */
export const facts = (values) =>
  h(
    "dl.facts",
    Object.entries(values).map(([name, value]) => value && h("", h("dt", name), h("dd", value))),
  );

/** Content under a heading. */
export const section = (title, ...content) => h("section.part", h("h3", title), content);

/** A coloured message box. `tone` is the status whose colour it takes. */
export const notice = (tone, iconName, ...content) =>
  h(".notice", { "data-status": tone }, icon(iconName), h(".grow", content));

/** A message from the server, with the parts in backticks shown as code. */
export const withInlineCode = (text) =>
  text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
