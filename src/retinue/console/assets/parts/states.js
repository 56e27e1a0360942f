// What a page shows when it has nothing else to show.

import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { sentence } from "./labels.js";

export const loading = () => h(".loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

export const empty = (symbol, title, text, ...actions) =>
  h(".empty", h(".emblem", icon(symbol)), h("h2", title), text && h("p", sentence(text)), actions);

export function failure(error, retry) {
  const missing = error.status === 404;
  const again = retry && !missing && h("button.button", { onclick: () => retry() }, "Try again");
  const node = empty(missing ? "search" : "warning", missing ? "Not found" : "That did not work", error.message, again);
  node.setAttribute("role", "alert");
  return node;
}

export function toast(symbol, ...content) {
  const [shelf, node] = [document.getElementById("toasts"), h(".toast", icon(symbol), h("span", content))];
  shelf.replaceChildren(node);
  setTimeout(() => node.remove(), 6000);
}
