// Forms that call the API, and the modal dialog that holds most of them.

import { STILL_WAITING, whenSlow } from "../lib/connection.js";
import { fill, h, moveFocusTo } from "../lib/dom.js";
import { button, iconButton } from "./controls.js";
import { withInlineCode } from "./labels.js";

/** Selects the field of a form that gets the focus when it opens. */
export const FIRST_FIELD = "form :is(input, select, textarea):not(details *, [hidden], .type)";

/** The values of a form's named fields that are filled in, without spaces around them. */
export const filledFields = (node) =>
  Object.fromEntries([...new FormData(node)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));

function markInvalid(control) {
  control.ariaInvalid = "true";
  control.addEventListener("input", () => control.removeAttribute("aria-invalid"), { once: true });
  control.focus();
}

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
      await whenSlow(submit(filledFields(node)), () => fill(errorText, h("span.muted", STILL_WAITING)));
      fill(errorText);
    } catch (error) {
      fill(errorText, withInlineCode(error.message)).scrollIntoView({ block: "nearest" });
      if (error.control) markInvalid(error.control);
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
    h(".form-foot.stack", errorText, h(".row.end", button(null, "Close", cancel), submitButton)),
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
  function onclose() {
    const page = node.parentElement;
    node.remove();
    if (page && document.activeElement === document.body) moveFocusTo(page); // its opener has been redrawn
  }
  const node = h("dialog", { "aria-label": title, onclose }, head, content);
  document.getElementById("main").firstChild.append(node); // so that it goes when the page does
  node.showModal();
  node.querySelector(FIRST_FIELD)?.focus();
  return node;
}

/** Opens a `form` in a dialog, which closes once `submit` has succeeded. Returns the form. */
export function formDialog(title, { submit, ...options }) {
  const cancel = () => node.close();
  const node = dialog(title, form({ ...options, cancel, submit: (values) => submit(values).then(cancel) }));
  return node.querySelector("form");
}
