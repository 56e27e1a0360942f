// One case of an eval: its input, and each trial's output beside the one that was wanted.

import { runPath, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sideBySide } from "../parts/comparison.js";
import { notice, section, withInlineCode } from "../parts/labels.js";
import { valueView } from "../parts/value.js";
import { verdictPill } from "./report.js";

function divergence({ message, tool, arguments: asked }, calls) {
  const recorded = calls.find((call) => call.tool === tool);
  return [
    notice("retrying", "warning", withInlineCode(message ?? "It left the record.")),
    recorded ? sideBySide(["On record", recorded.arguments], ["Asked", asked]) : asked && valueView(asked),
  ];
}

function outputView(trial, { expected, trials }) {
  if (trial.output === null) return null;
  if (!trial.changes.length) return valueView(trial.output);
  const output = ["Output", trial.output];
  // What differs is red on the left and green on the right, so the right answer goes there.
  return trial.compared_with === "expected"
    ? sideBySide(output, ["Expected", expected])
    : sideBySide(["Baseline", trials[0].output], output);
}

function trialView(trial, found) {
  const [run, task] = trial.task_key
    ? [found.run_id, trial.diverged?.task_key ?? trial.task_key]
    : [trial.outcome !== "unfinished" && found.source_run, found.source_key];
  const score = ([name, value]) => h("p", h("b", `Score by ${name}: ${+value.toFixed(2)}`), " ", trial.reasons[name]);
  return h(
    "section.card.trial",
    h(
      "header.row.wrap",
      h("h3", trial.candidate),
      verdictPill(trial.outcome),
      h("span.grow", trial.change && verdictPill(trial.change)),
      run && h("a", { href: withQuery(runPath(run), { task }) }, "Open"),
    ),
    trial.error && notice("failed", "warning", trial.error),
    trial.diverged && divergence(trial.diverged, found.calls),
    outputView(trial, found),
    Object.entries(trial.scores).map(score),
  );
}

/** The whole case. */
export const caseView = (found) => [
  h("h2", `Case ${found.case}`, h("span.muted", ` · ${found.name}`)),
  h(
    "section.card.trial",
    section("Input", valueView(found.input)),
    found.expected !== null && section("Expected", valueView(found.expected)),
    found.avoid.map((value) => section("To avoid", valueView(value))),
  ),
  found.trials.map((trial) => trialView(trial, found)),
];
