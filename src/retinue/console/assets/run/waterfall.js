// Bars on a run's time axis. They are placed by CSS from `--from`, `--to` and the tree's `--now`, all in milliseconds
// since the run began, so a live run's bars grow without being drawn again.

import { h } from "../lib/dom.js";
import { duration, humanize } from "../lib/format.js";
import { roundStep } from "../parts/chart.js";
import { isGroup } from "./groups.js";

const WAITS = { failed: "Waiting to retry", timed_out: "Waiting to retry", interrupted: "Waiting for a worker" };
const CLOCK_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

function bar(origin, variant, status, label, from, to) {
  const [start, end] = [Date.parse(from) - origin, to && Date.parse(to) - origin];
  const title = to ? `${label}: ${duration((end - start) / 1000)}` : label;
  return h(`i.bar.${variant}`, {
    "data-status": status,
    title,
    style: { "--from": start, "--to": to ? end : "var(--now)" },
  });
}

/** The bar of the whole run, or of a group. `origin` is the time at which the axis starts. */
export function runBar(run, origin) {
  return run.started_at && bar(origin, "whole", run.status, humanize(run.status), run.started_at, run.ended_at);
}

/** A bar for each of the task's attempts, and for each wait around them. */
export function taskBars(task, origin) {
  if (task.reused) return bar(origin, "reused", "reused", "Reused", task.created_at, task.created_at);
  if (isGroup(task) && task.started_at) {
    return [bar(origin, "wait", "pending", "Queued", task.created_at, task.started_at), runBar(task, origin)];
  }
  const bars = [];
  let [since, waitsFor] = [task.created_at, "Queued"];
  for (const { number, status, started_at, ended_at } of task.attempts) {
    bars.push(bar(origin, "wait", "pending", waitsFor, since, started_at));
    const tone = status === "suspended" ? "succeeded" : status;
    bars.push(bar(origin, "attempt", tone, `Attempt ${number}, ${status.replace("_", " ")}`, started_at, ended_at));
    [since, waitsFor] = [
      ended_at,
      WAITS[status] ?? (task.children ? "Waiting for its subagents" : "Waiting for a person"),
    ];
  }
  const waits = !task.ended_at || !task.attempts.length || Date.parse(task.ended_at) - Date.parse(since) > 50;
  if (since && waits)
    bars.push(bar(origin, "wait", task.ended_at ? "pending" : task.status, waitsFor, since, task.ended_at));
  return bars;
}

/** Round times, in seconds, at which to label an axis that spans `span` milliseconds. */
export function ticks(span, maxTicks) {
  const minStep = span / maxTicks / 1000;
  const days = minStep > CLOCK_STEPS.at(-1) && roundStep(minStep / 86400) * 86400;
  const step = minStep <= 10 ? roundStep(minStep) : days || CLOCK_STEPS.find((one) => one >= minStep);
  const count = Math.floor((span * (1 - 0.45 / maxTicks)) / 1000 / step) + 1;
  return Array.from({ length: count }, (_, index) => index * step);
}

/** The labels of the time axis. */
export const axis = (seconds) =>
  h(
    ".track.axis",
    seconds.map((at) => h("span", { style: { "--from": at * 1000 } }, at ? duration(at) : "0")),
  );

/** What each kind of bar means. */
export const legend = () =>
  h(
    "ul.legend",
    [
      ["attempt", "succeeded", "Attempt"],
      ["attempt", "failed", "Failed attempt"],
      ["wait", "pending", "Waiting"],
      ["reused", "reused", "Reused"],
    ].map(([variant, status, label]) => h("li", h(`i.bar.${variant}`, { "data-status": status }), label)),
  );
