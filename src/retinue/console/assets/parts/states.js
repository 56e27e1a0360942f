// Placeholders for content that is loading, absent or failed, and toasts.

import { onReconnect } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { withInlineCode } from "./labels.js";

/** Stands in for content that is on its way. */
export const loading = () => h(".loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

/** Says that there is nothing to show, and what to do about it. */
export const emptyState = (iconName, title, text, ...actions) =>
  h(".empty", h(".empty-icon", icon(iconName)), h("h2", title), text && h("p", withInlineCode(text)), actions);

/** Calls `retry` when the console is next back after a silence, if `node` is still on the page then. */
export const retryOnReconnect = (node, retry) => onReconnect(() => node.isConnected && retry(), { once: true });

/** Shows an error, with a button that calls `retry` if that could help. So does the console's coming back. */
export function errorState(error, retry) {
  const missing = error.status === 404;
  const again = retry && !missing && h("button.button", { onclick: () => retry() }, "Try again");
  const node = emptyState(
    missing ? "search" : "warning",
    missing ? "Not found" : "That did not work",
    error.message,
    again,
  );
  node.setAttribute("role", "alert");
  if (again) retryOnReconnect(node, retry);
  return node;
}

/** Shows a message for a few seconds, in place of the previous one. */
export function toast(iconName, ...content) {
  const [container, node] = [document.getElementById("toasts"), h(".toast", icon(iconName), h("span", content))];
  container.replaceChildren(node);
  setTimeout(() => node.remove(), 6000);
}
