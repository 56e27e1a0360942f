// A task's heading, its attempts and its definition.

import { hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cachedShare, dateTime, dollars, elapsed, percent, tokens } from "../lib/format.js";
import { button, menu } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { facts, notice, section, statusPill } from "../parts/labels.js";
import { emptyState } from "../parts/states.js";
import { longText, valueView } from "../parts/value.js";
import { cancel, controlRun, forkInstructions, forkOutput, markWrong, rerun } from "./actions.js";
import { doer } from "./groups.js";

function actions(view, task) {
  const { key, status, ended_at, pause_requested } = task;
  const mayRunAgain = !view.run.is_wrapped;
  const items = [
    !ended_at && !pause_requested && button("pause", "Pause", () => controlRun(view, "pause", { key })),
    !ended_at && pause_requested && button("play", "Resume", () => controlRun(view, "resume", { key })),
    !ended_at && button("cancelled", "Cancel", () => cancel(view, key)),
    ["succeeded", "failed"].includes(status) && button("failed", "Mark as wrong", () => markWrong(view, key)),
    mayRunAgain && view.run.ended_at && button("again", "Rerun only this task", () => rerun(view, key)),
    mayRunAgain && ended_at && button("fork", "Fork with another output", () => forkOutput(view, task)),
    task.kind === "declared" &&
      task.definition &&
      button("edit", "Fork with other instructions", () => forkInstructions(view, task)),
  ];
  const failed = mayRunAgain && ["failed", "timed_out"].includes(status) && view.run.ended_at;
  return [
    failed && button("again", "Rerun", () => rerun(view)),
    items.some(Boolean) && menu("Actions on this task", icon("more"), items),
  ];
}

/** The task's title, actions and figures, as entries for `patch`. */
export function taskHead(view, task) {
  const title = () =>
    h(
      "header.row",
      h(".title.grow", h("h2", task.key), statusPill(task.status)),
      hasRole("operator") && actions(view, task),
    );
  const figures = {
    [doer(task)]: task.agent,
    Model: task.usage.total_tokens > 0 && task.model,
    Time: task.reused ? "Reused" : !task.supplied_by && elapsed(task),
    "Output given by": task.supplied_by,
    Tokens: task.usage.total_tokens > 0 && tokens(task.usage),
    "Input cached": cachedShare(task.usage),
    Cost: task.usage.usd > 0 && dollars(task.usage.usd),
    Confidence: task.confidence != null && percent(task.confidence),
  };
  return [
    ["title", [task.task_id, task.status, task.pause_requested, view.run.ended_at, view.reader.revealed], title],
    ["figures", figures, facts],
    task.warning && ["warning", task.warning, (text) => notice("needs_review", "warning", text)],
  ];
}

/** The task's attempts, with their errors and the traceback. */
export function attempts(task) {
  if (!task.attempts.length) {
    return emptyState(
      "again",
      "No attempts",
      task.reused
        ? "Its output was reused from earlier work."
        : task.supplied_by
          ? "It did not run, because a person gave its output."
          : "It has not been run.",
    );
  }
  const attempt = (one) =>
    h(
      "li.box.stack",
      h(
        ".row",
        h("strong", `Attempt ${one.number}`),
        statusPill(one.status),
        h("span.muted.grow.figure", dateTime(one.started_at), one.ended_at && ` · ${elapsed(one)}`),
      ),
      one.error && longText(one.error),
    );
  return h(
    ".stack",
    h(
      "p.muted",
      `It has used ${task.retry_count} of ${task.max_retries} retries. Waits, outages and lost workers do not count.`,
    ),
    h("ol.stack", task.attempts.map(attempt)),
    task.traceback && section("Traceback", h("pre", { tabindex: 0 }, task.traceback)),
  );
}

/** The subagent's definition, as it was when the task ran. */
export function definition(task) {
  const isSet = ([, value]) => value != null && value !== "" && value.length !== 0;
  return h(
    ".stack",
    facts({ Kind: task.kind, Version: h("code", task.version.slice(0, 12)), "Task id": h("code", task.task_id) }),
    valueView(Object.fromEntries(Object.entries(task.definition ?? {}).filter(isSet))),
  );
}
