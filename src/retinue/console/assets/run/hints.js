// The box in which an operator gives a working agent a hint, and the hints that have not reached it.

import { hasRole, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice } from "../parts/labels.js";
import { toast } from "../parts/states.js";
import { longText } from "../parts/value.js";

const AGENT_KINDS = ["declared", "agent", "gateway"];

/** Whether this user can give the task a hint. Python code gets the box once it has asked a model. */
export const takesHints = (task) =>
  hasRole("operator") &&
  !task.ended_at &&
  (AGENT_KINDS.includes(task.kind) || task.calls.some(({ kind }) => kind === "model"));

/** A form that sends its text on Enter. Shift+Enter begins a new line. */
export function hintBox(view, key) {
  const placeholder = "Give a hint. The agent gets it with its next model call";
  const box = h("textarea.grow", { "aria-label": "Hint", placeholder, rows: 1, onkeydown });
  const node = h("form.hint-box.row", { onsubmit }, box, h("button.button", { type: "submit" }, "Send"));
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    node.requestSubmit();
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (box.readOnly || !box.value.trim()) return;
    box.readOnly = true;
    try {
      await post(`${view.path}/tell`, { key, text: box.value });
      box.value = "";
    } catch (error) {
      toast("warning", error.message);
    }
    box.readOnly = false;
    await view.refresh(true);
  }
  return node;
}

/** Entries for `patch`. A hint that has reached the model is among the task's calls instead. */
export function undeliveredHints({ hints, ended_at }) {
  const fate = ended_at ? "It came after the last model call." : "It waits for the next model call.";
  const draw = ({ by, text }) =>
    notice(
      ended_at ? "skipped" : "paused",
      "person",
      h("strong", `Hint from ${by ?? "a person"}. `),
      fate,
      longText(text),
    );
  return hints.map((hint, index) => !hint.delivered && [`hint ${index}`, { ...hint, fate }, draw]);
}
