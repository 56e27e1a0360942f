// What an operator can do to a run or a task. `key` names the task.

import { post, runPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { latestOnly } from "../lib/live.js";
import { navigate } from "../lib/router.js";
import { checkbox, field } from "../parts/controls.js";
import { filledFields, formDialog } from "../parts/dialog.js";
import { editor } from "../parts/editor.js";
import { runOptions } from "../parts/start.js";
import { toast } from "../parts/states.js";
import { forecastParts } from "./forecast.js";

const CONFIRMATIONS = {
  pause: "Paused. Calls in flight finish first.",
  resume: "Resumed.",
  cancel: "Cancelled.",
  fail: "Marked as wrong. A rerun does it afresh.",
};

const reason = () => field("Reason", h("input", { name: "reason", placeholder: "For the record; optional" }));

const rerunOptions = (id) =>
  runOptions(
    { id },
    checkbox("latest", "Take the team file and the code as they are now"),
    checkbox("refresh", "Do read tools again"),
  );

/** Pauses, resumes, cancels or fails the run or one task, and refreshes the page. */
export async function controlRun(view, verb, values) {
  await post(`${view.path}/${verb}`, values);
  toast("check", CONFIRMATIONS[verb]);
  await view.refresh(true);
}

/** Asks before it cancels the task, or without a key the whole run. */
export const cancel = (view, key) =>
  formDialog(key ? `Cancel ${key}?` : "Cancel this run?", {
    content: [
      h("p.muted", "Its subagents are stopped. What has finished stays on record, and a rerun reuses it."),
      reason(),
    ],
    verb: key ? "Cancel the task" : "Cancel the run",
    variant: "danger",
    submit: (values) => controlRun(view, "cancel", { ...values, key }),
  });

/** Asks before it marks a task's output as wrong. */
export const markWrong = (view, key) =>
  formDialog(`Mark ${key} as wrong?`, {
    content: [h("p.muted", "The next rerun does it afresh, and then whatever depends on its output."), reason()],
    verb: "Mark as wrong",
    variant: "danger",
    submit: (values) => controlRun(view, "fail", { ...values, key }),
  });

/** Asks for a higher budget, and resumes the run with it. */
export const raiseBudget = (view) =>
  formDialog("Resume with a higher budget", {
    content: field("New ceiling", h("input", { name: "budget", required: true, placeholder: "Like 200k, or 2usd" })),
    verb: "Resume",
    submit: (values) => controlRun(view, "resume", values),
  });

/** Shows what a rerun would reuse and why, and asks before it starts one. */
export function rerun(view) {
  const [forecast, options] = [h(".forecast.stack", "Working out what can be reused…"), rerunOptions(false)];
  const loadForecast = latestOnly(
    (values) => post(`${view.path}/rerun`, { ...values, dry_run: true }),
    (answer) => fill(forecast, forecastParts(answer, forecast.querySelector("details")?.open)),
    (error) => fill(forecast, error.message),
  );
  options.addEventListener("change", ({ target }) => loadForecast(filledFields(target.form)));
  loadForecast();
  formDialog("Rerun", {
    content: [h("p.muted", "Runs what failed, was never reached, or now has a different input."), forecast, options],
    verb: "Rerun",
    submit: (values) => post(`${view.path}/rerun`, { ...values, stream: true }).then(() => view.refresh(true)),
  });
}

function openForkForm(view, title, edit, changes) {
  formDialog(title, {
    content: [
      h("p.muted", "Starts a new run that reuses all that the change leaves as it was."),
      edit.node,
      rerunOptions(true),
    ],
    verb: "Fork",
    submit: async (values) =>
      navigate(runPath((await post(`${view.path}/fork`, { ...values, ...changes(edit.read()), stream: true })).run_id)),
  });
}

/** Asks for another input, and forks the run with it. */
export async function fork(view) {
  const { input } = await view.reader.get(view.path, { limit: 0 });
  const edit = editor("Input", input);
  openForkForm(view, "Fork this run", edit, (value) => (edit.changed() ? { input: value ?? null } : {}));
}

/** Asks for another output of the task, and forks the run with it. */
export function forkOutput(view, task) {
  const edit = editor("Output", task.output ?? undefined, task.definition?.output);
  openForkForm(view, `Fork with another output of ${task.key}`, edit, (output) => ({
    outputs: { [task.key]: output ?? null },
  }));
}

/** Asks for other instructions for the task's subagent, and forks the run with them. */
export function forkInstructions(view, task) {
  const edit = editor("Instructions", task.definition.instructions ?? "");
  openForkForm(view, `Fork with other instructions for ${task.agent}`, edit, (text) => ({
    instructions: { [task.agent]: text },
  }));
}
