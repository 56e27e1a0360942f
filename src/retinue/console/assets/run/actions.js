// What an operator can do to a run or a task. `key` names the task.

import { post, runPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { asText, counted } from "../lib/format.js";
import { latest } from "../lib/live.js";
import { go } from "../lib/router.js";
import { checkbox, field } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { editor } from "../parts/editor.js";
import { runOptions } from "../parts/start.js";
import { toast } from "../parts/states.js";

const DONE = {
  pause: "Paused. Calls in flight finish first.",
  resume: "Resumed.",
  cancel: "Cancelled.",
  fail: "Marked as wrong. A rerun does it afresh.",
};

const reason = () => field("Reason", h("input", { name: "reason", placeholder: "For the record; optional" }));

const redoOptions = (id) =>
  runOptions({ id }, checkbox("latest", "Take the team file as it is now"), checkbox("refresh", "Do read tools again"));

export async function steer(view, verb, given) {
  await post(`${view.path}/${verb}`, given);
  toast("check", DONE[verb]);
  await view.refresh(true);
}

export const cancel = (view, key) =>
  ask(key ? `Cancel ${key}?` : "Cancel this run?", {
    content: [
      h("p.muted", "Its subagents are stopped. What has finished stays on record, and a rerun reuses it."),
      reason(),
    ],
    verb: key ? "Cancel the task" : "Cancel the run",
    look: "danger",
    submit: (given) => steer(view, "cancel", { ...given, key }),
  });

export const markWrong = (view, key) =>
  ask(`Mark ${key} as wrong?`, {
    content: [h("p.muted", "The next rerun does it afresh, and then whatever depends on its output."), reason()],
    verb: "Mark as wrong",
    look: "danger",
    submit: (given) => steer(view, "fail", { ...given, key }),
  });

export const raiseBudget = (view) =>
  ask("Resume with a higher budget", {
    content: field("New ceiling", h("input", { name: "budget", required: true, placeholder: "Like 200k, or 2usd" })),
    verb: "Resume",
    submit: (given) => steer(view, "resume", given),
  });

export function rerun(view) {
  const [forecast, options] = [h("p.forecast", "Working out what can be reused…"), redoOptions(false)];
  const foresee = latest(
    () => post(`${view.path}/rerun`, { dry_run: true }),
    ({ reused, to_run }) => {
      const named = to_run.slice(0, 8).join(", ") + (to_run.length > 8 ? ", …" : "");
      fill(
        forecast,
        `As it stands, that reuses ${counted(reused.length, "task")} and runs ${to_run.length ? named : "none"}.`,
      );
    },
    (error) => fill(forecast, error.message),
  );
  foresee();
  ask("Rerun", {
    content: [h("p.muted", "Runs what failed, was never reached, or now has a different input."), forecast, options],
    verb: "Rerun",
    submit: (given) => post(`${view.path}/rerun`, given).then(() => view.refresh(true)),
  });
}

function askToFork(view, title, edit, changes) {
  ask(title, {
    content: [
      h("p.muted", "Starts a new run that reuses all that the change leaves as it was."),
      edit.node,
      redoOptions(true),
    ],
    verb: "Fork",
    submit: async (given) =>
      go(runPath((await post(`${view.path}/fork`, { ...given, ...changes(edit.read()) })).run_id)),
  });
}

export async function fork(view) {
  const { input } = await view.lens.get(view.path, { limit: 0 });
  askToFork(view, "Fork this run", editor("Input", input), (edit) =>
    asText(edit) === asText(input) ? {} : { input: edit },
  );
}

export function forkOutput(view, task) {
  const edit = editor("Output", task.output ?? undefined, task.definition?.output);
  askToFork(view, `Fork with another output of ${task.key}`, edit, (output) => ({
    outputs: { [task.key]: output ?? null },
  }));
}

export function forkInstructions(view, task) {
  const edit = editor("Instructions", task.definition.instructions ?? "");
  askToFork(view, `Fork with other instructions for ${task.agent}`, edit, (text) => ({
    instructions: { [task.agent]: text },
  }));
}
