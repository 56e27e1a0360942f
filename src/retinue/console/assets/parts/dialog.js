// Forms that call the API, and the modal dialog that holds most of them.

import { fill, h } from "../lib/dom.js";
import { button, iconButton } from "./controls.js";
import { withInlineCode } from "./labels.js";

/** The values of a form's named fields that are filled in. */
export const filledFields = (node) => Object.fromEntries([...new FormData(node)].filter(([, value]) => value.trim()));

/** A form whose `submit` gets the named fields that are filled in. If that throws, the form shows the error. */
export function form({ content, verb, variant = "primary", submit, cancel }) {
  const errorText = h("p.form-error", { role: "alert" });
  const submitButton = h(`button.button.${variant}`, { type: "submit" }, verb);
  async function onsubmit(event) {
    event.preventDefault();
    if (submitButton.ariaBusy) return;
    submitButton.ariaBusy = "true";
    fill(errorText);
    try {
      await submit(filledFields(node));
    } catch (error) {
      fill(errorText, withInlineCode(error.message)).scrollIntoView({ block: "nearest" });
    }
    submitButton.ariaBusy = null;
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) node.requestSubmit();
    if (event.key === "Escape" && !event.isComposing) cancel();
  }
  const node = h(
    "form.stack",
    { onsubmit, onkeydown },
    content,
    errorText,
    h(".row.end", button(null, "Close", cancel), submitButton),
  );
  return node;
}

/** Opens a modal dialog, and returns it. */
export function dialog(title, content) {
  const head = h(
    "header.row",
    h("h2.grow", title),
    iconButton("close", "Close the dialog", () => node.close()),
  );
  const node = h("dialog", { "aria-label": title, onclose: () => node.remove() }, head, content);
  document.getElementById("main").firstChild.append(node); // so that it goes when the page does
  node.showModal();
  node.querySelector("form :is(input, select, textarea):not(details *)")?.focus();
  return node;
}

/** Opens a `form` in a dialog, which closes once `submit` has succeeded. */
export function formDialog(title, { submit, ...options }) {
  const cancel = () => node.close();
  const node = dialog(title, form({ ...options, cancel, submit: (values) => submit(values).then(cancel) }));
}
