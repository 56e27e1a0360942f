// What a task waits for from outside, and the dialog that sends a run a message.

import { hasRole, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, field } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { editor } from "../parts/editor.js";
import { notice, relativeTime } from "../parts/labels.js";
import { toast } from "../parts/states.js";

const CONFIRMATIONS = { delivered: "Delivered.", kept: "Kept until a task waits for it.", repeated: "Sent already." };

/** Asks for a message and sends it. With a `wait`, the form has its name and the fields of its schema. */
export function sendMessage(view, wait) {
  const value = editor("Message", undefined, wait?.json_schema);
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-"); // so that a second try cannot send it twice
  // A name with a mask's label in it, as in `reply-[email]`, is not the one that the task waits for.
  const isMasked = !view.reader.revealed && /\[\w+\]/.test(wait?.message ?? "");
  const shown = isMasked ? { placeholder: `Like ${wait.message}, unmasked` } : { value: wait?.message };
  formDialog("Send a message", {
    content: [field("Name", h("input", { name: "name", required: true, ...shown })), value.node],
    verb: "Send",
    async submit({ name }) {
      const { delivery } = await post(`${view.path}/messages`, { name, value: value.read(), id });
      toast("check", CONFIRMATIONS[delivery]);
      await view.refresh(true);
    },
  });
}

/** Says what a task waits for, and until when. */
export function waitView(view, wait) {
  const { message, until } = wait;
  const node = notice(
    "running",
    message ? "inbox" : "paused",
    h("strong", message ? ["Waiting for the message ", h("code", message), "."] : "Sleeping."),
    until && [message ? " Its deadline is " : " It wakes ", relativeTime(until), "."],
  );
  if (message && hasRole("operator")) node.append(button(null, "Send it", () => sendMessage(view, wait)));
  return node;
}
