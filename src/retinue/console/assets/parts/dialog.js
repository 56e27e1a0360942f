// Forms that call the API, and the modal dialog that holds most of them.

import { fill, h } from "../lib/dom.js";
import { button, iconButton } from "./controls.js";
import { sentence } from "./labels.js";

/** `submit` gets the named fields that are filled in. What it throws is shown, and the form stays as it was. */
export function form({ content, verb, look = "primary", submit, cancel }) {
  const complaint = h("p.complaint", { role: "alert" });
  const send = h(`button.button.${look}`, verb);
  async function onsubmit(event) {
    event.preventDefault();
    if (send.ariaDisabled) return;
    send.ariaDisabled = "true";
    fill(complaint);
    try {
      await submit(Object.fromEntries([...new FormData(node)].filter(([, value]) => value.trim())));
    } catch (error) {
      fill(complaint, sentence(error.message)).scrollIntoView({ block: "nearest" });
    }
    send.ariaDisabled = null;
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) node.requestSubmit();
    if (event.key === "Escape" && !event.isComposing) cancel();
  }
  const node = h(
    "form.stack",
    { onsubmit, onkeydown },
    content,
    complaint,
    h(".row.end", button(null, "Close", cancel), send),
  );
  return node;
}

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

export function ask(title, { submit, ...options }) {
  const cancel = () => node.close();
  const node = dialog(title, form({ ...options, cancel, submit: (given) => submit(given).then(cancel) }));
}
