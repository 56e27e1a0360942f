// What a reviewer can choose to do, and the form that each choice opens.

import { h } from "../lib/dom.js";
import { field } from "../parts/controls.js";
import { editor } from "../parts/editor.js";
import { callOrigin, earlierResult, mayRepeat } from "./earlier.js";

const reasonField = (label, required) => field(label, h("textarea", { name: "reason", required }));
const note = () => reasonField("Note (optional)");

function editForm({ kind, proposal, edit_schema }) {
  const label = kind === "tool" ? "Arguments" : "Output";
  const edit = editor(label, proposal, edit_schema);
  function output() {
    if (!edit.changed()) return undefined;
    // To the API no output means no edit, so it would approve the proposal.
    if (edit.read() == null)
      throw new Error(`${label} cannot be empty or null. Give a value, or close this and reject.`);
    return edit.read();
  }
  return { content: [edit.node, note()], verb: "Approve with this edit", output, rebase: edit.rebase };
}

function resultForm() {
  const result = editor("What the call returned (optional)");
  return { content: [result.node, note()], output: result.read };
}

function sameActForm({ earlier: [first] }) {
  const hasResult = first.state === "done";
  const result = editor(`${hasResult ? "Another" : "The"} result to go on with (optional)`);
  function output() {
    // To the API null means that no result is given, so the task would go on with the earlier one.
    if (result.read() === null && hasResult) throw new Error("The result cannot be null.");
    return result.read();
  }
  const effect = [" Unless you give another result, the task gets that of the call by ", callOrigin(first), "."];
  const explanation = h("p", "The tool will not run.", hasResult && effect);
  return { content: [explanation, earlierResult(first), result.node, note()], output };
}

function answerForm({ answer_schema }) {
  const answer = editor("Your answer", undefined, answer_schema ?? { type: "string" });
  return { content: answer.node, verb: "Send the answer", output: answer.read };
}

function retryForm({ tool, tries }) {
  const earlier = tries > 1 ? `Each of the ${tries} calls so far` : "The first call";
  const text = `This will be call number ${(tries || 1) + 1} of ${tool}. ${earlier} may have taken effect, and this one would repeat it.`;
  return { content: [h("p", text), note()] };
}

function afterRejection({ kind, task_key, tool }) {
  if (kind === "question") return "The agent is told that there is no answer, and why. It goes on without one.";
  if (kind === "tool")
    return `${tool} does not run. An agent is told why and goes on. A step that is only this call fails.`;
  return `This fails the task ${task_key}, with no retry. The run fails too, unless its team goes on without the task.`;
}

/**
 * For each choice: its button's label and icon, and its keyboard shortcut. A choice with no `form` takes effect at
 * once. Its name is its decision, unless it has a `decision`.
 */
const CHOICES = {
  approve: { verb: "Approve", iconName: "check", key: "a" },
  edit: { verb: "Edit", iconName: "edit", key: "e", decision: "approve", form: editForm },
  revise: {
    verb: "Send back",
    iconName: "back",
    key: "s",
    form: () => ({ content: reasonField("What should it change?", true) }),
  },
  reject: {
    verb: "Reject",
    iconName: "close",
    key: "r",
    form: (review) => ({
      content: [h("p", afterRejection(review)), reasonField("Reason (optional)")],
      variant: "danger",
    }),
  },
  answer: { verb: "Answer", iconName: "edit", key: "a", form: answerForm },
  happened: { verb: "It happened", iconName: "check", key: "h", form: resultForm },
  retry: {
    verb: "Call it again",
    iconName: "again",
    key: "c",
    form: retryForm,
  },
};

/** What `happened` means for a call that is yet to be made. */
const SAME_ACT = { ...CHOICES.happened, verb: "It is the same act", form: sameActForm };

/** The choices that a review offers, in the order of their buttons. */
export function choicesOf(review) {
  const names = review.decisions.flatMap((one) => (one === "approve" ? [one, "edit"] : [one]));
  const inDoubt = mayRepeat(review); // then no answer is the usual one
  const choices = { ...CHOICES, ...(inDoubt && { happened: SAME_ACT }) };
  if (review.kind === "question") choices.reject = { ...CHOICES.reject, verb: "Decline" };
  return names.map((name, index) => ({ name, decision: name, primary: !index && !inDoubt, ...choices[name] }));
}
