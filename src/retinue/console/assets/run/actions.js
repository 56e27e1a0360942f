// What an operator can do to a run or a task. `key` names the task.

import { Uploads } from "../forms/uploads.js";
import { post, runPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { navigate } from "../lib/router.js";
import { checkbox, field } from "../parts/controls.js";
import { filledFields, formDialog } from "../parts/dialog.js";
import { editor } from "../parts/editor.js";
import { runOptions } from "../parts/start.js";
import { toast } from "../parts/states.js";
import { Forecast } from "./forecast.js";

const CONFIRMATIONS = {
  pause: "Paused. Calls in flight finish first.",
  cancel: "Cancelled.",
  fail: "Marked as wrong. A rerun does it afresh.",
};

const reason = () => field("Reason", h("input", { name: "reason", placeholder: "For the record; optional" }));

/** In place of a model's name, it takes back the one that the run was given. */
const DEFAULT_MODEL = "default";

/** The options of a rerun or a fork: their `node`, and `read`, which makes a request of the form's values. */
function rerunOptions({ model, models }, id) {
  const isOverridden = Boolean(model) || Object.keys(models).length > 0;
  const boxes = Object.entries(models).map(([agent, value]) => [agent, h("input", { value })]);
  const node = runOptions(
    { id, model, open: isOverridden },
    boxes.map(([agent, box]) => field(`Model of ${agent}`, box)),
    isOverridden &&
      h("p.muted.small", "The run was given this choice earlier. Empty a field to go back to the team's own."),
    checkbox("latest", "Take the team file and the code as they are now (--latest)"),
    checkbox("refresh", "Call read tools again (--refresh)"),
  );
  const byAgent = () => Object.fromEntries(boxes.map(([agent, box]) => [agent, box.value.trim() || DEFAULT_MODEL]));
  return { node, read: (values) => (isOverridden ? { model: DEFAULT_MODEL, ...values, models: byAgent() } : values) };
}

/** Pauses, resumes, cancels or fails the run or one task, and refreshes the page. */
export async function controlRun(view, verb, values) {
  const answer = await post(`${view.path}/${verb}`, verb === "resume" ? { ...values, report: true } : values);
  const outcome = answer?.outcome ?? CONFIRMATIONS[verb];
  toast(answer && !outcome.startsWith("Resumed") ? "warning" : "check", outcome);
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

/** Shows what a rerun would reuse and why, and asks before it starts one. With a key, it is of that task alone. */
export function rerun(view, key) {
  const [path, options] = [`${view.path}/rerun`, rerunOptions(view.run, false)];
  const forecast = new Forecast(path, () => ({ ...options.read(filledFields(form)), key }));
  const what = key ? "this task, and whatever" : "what failed, was never reached, or";
  const form = formDialog(key ? `Rerun only ${key}` : "Rerun", {
    content: [h("p.muted", `Runs ${what} now has a different input.`), forecast.node, options.node],
    verb: "Rerun",
    async submit(values) {
      await forecast.confirm();
      await post(path, { ...options.read(values), key, stream: true });
      await view.refresh(true);
    },
  });
  forecast.watch(form);
}

function openForkForm(view, title, edit, changes, uploads) {
  const [path, options] = [`${view.path}/fork`, rerunOptions(view.run, true)];
  const request = (values) => ({ ...options.read(values), ...changes(edit.read()) });
  const forecast = new Forecast(path, () => request(filledFields(form)));
  const form = formDialog(title, {
    content: [
      h("p.muted", "Starts a new run that reuses all that the change leaves as it was."),
      edit.node,
      options.node,
      forecast.node,
    ],
    verb: "Fork",
    async submit(values) {
      const body = request(values);
      navigate(runPath((await post(path, { ...body, files: uploads?.filesOf(body.input), stream: true })).run_id));
    },
  });
  forecast.watch(form);
}

/** Asks for another input, and forks the run with it. */
export async function fork(view) {
  const { input, input_schema } = await view.reader.get(view.path, { limit: 0 });
  const uploads = new Uploads(input);
  const edit = editor("Input", input, input_schema, uploads);
  openForkForm(view, "Fork this run", edit, (value) => (edit.changed() ? { input: value ?? null } : {}), uploads);
}

/** Asks for another output of the task, and forks the run with it. */
export function forkOutput(view, task) {
  const schema = task.definition?.output ?? (task.kind === "declared" ? { type: "string" } : undefined);
  const edit = editor("Output", task.output ?? undefined, schema);
  openForkForm(view, `Fork with another output of ${task.key}`, edit, (output) => {
    if (output === undefined || output === "")
      throw new Error("The output is empty. Give the one that later tasks are to get.");
    return { outputs: { [task.key]: output } };
  });
}

/** Asks for other instructions for the task's subagent, and forks the run with them. */
export function forkInstructions(view, task) {
  const edit = editor("Instructions", task.definition.instructions ?? "");
  openForkForm(view, `Fork with other instructions for ${task.agent}`, edit, (text) => ({
    instructions: { [task.agent]: text },
  }));
}
