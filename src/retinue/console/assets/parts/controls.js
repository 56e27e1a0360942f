// Buttons, menus, tabs and fields.

import { STILL_WAITING, whenSlow } from "../lib/connection.js";
import { h } from "../lib/dom.js";
import { currentUrlWith, query } from "../lib/router.js";
import { icon } from "./icons.js";
import { toast } from "./states.js";

/** A button that calls `action`, and shows a toast if that fails. `variant` is a CSS class, like `primary`. */
export function button(iconName, label, action, variant = "") {
  async function onclick() {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await whenSlow(action(), () => toast("warning", STILL_WAITING));
    } catch (error) {
      toast("warning", error.message);
    }
    node.ariaBusy = null;
  }
  const node = h(`button.button.${variant}`, { type: "button", onclick }, iconName && icon(iconName), label);
  return node;
}

/** A button that shows only an icon. The label is its tooltip and its accessible name. */
export function iconButton(iconName, label, action) {
  const node = button(iconName, null, action, "quiet.square");
  return Object.assign(node, { title: label, ariaLabel: label });
}

/** A button that copies what `text()` returns, where the browser has a clipboard. */
export const copyButton = (text) =>
  navigator.clipboard &&
  iconButton("copy", "Copy", () => navigator.clipboard.writeText(text()).then(() => toast("check", "Copied.")));

/** A button that opens a list of items. */
export function menu(label, content, ...items) {
  const list = h(".menu", { popover: "auto", onclick: () => list.hidePopover() }, items);
  function place() {
    const { bottom, right } = opener.getBoundingClientRect();
    list.style.top = `${bottom + scrollY + 6}px`;
    list.style.left = `${Math.max(right, 228)}px`;
  }
  const opener = h("button.button", { type: "button", "aria-label": label, onclick: place }, content);
  opener.popoverTargetElement = list;
  return h("span.menu-holder", opener, list);
}

/** Links that set `tab` in the URL. `labels` maps each tab to its label. */
export function tabs(labels, current) {
  const link = ([tab, label]) =>
    h(
      "a",
      { href: currentUrlWith({ tab, why: null, artifact: null }), "aria-current": tab === current ? "page" : null },
      label,
    );
  return h("nav.tabs", { "aria-label": "Views" }, Object.entries(labels).map(link));
}

/** A form control with its label and an optional hint. */
export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small.muted", hint));

/** A checkbox with its label. */
export const checkbox = (name, label) => h("label.check", h("input", { type: "checkbox", name }), label);

/** A drop-down list. `choices` are pairs of value and label. */
export const select = (attributes, choices, chosen) =>
  h(
    "select",
    attributes,
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** The page that the URL names, starting at 1. */
export const pageNumber = () => Math.max(parseInt(query().page, 10) || 1, 1);

/** How many items come before that page, if each page has `size`. */
export const pageOffset = (size) => (pageNumber() - 1) * size;

/** Links to the previous page and, if there is `more`, the next. Null if there is only one page. */
export function pager(more) {
  const page = pageNumber();
  const link = (to, enabled, ...content) =>
    h(
      "a.button",
      enabled ? { href: currentUrlWith({ page: to > 1 ? to : null }) } : { "aria-disabled": true },
      content,
    );
  if (page === 1 && !more) return null;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    link(page - 1, page > 1, icon("left"), "Previous"),
    h("span.muted", `Page ${page}`),
    link(page + 1, more, "Next", icon("right")),
  );
}

/**
 * A table. `columns` are its headings, and one that starts with `>` holds numbers. Within an element of the class
 * `stacked`, a phone shows each row as a block of labelled cells.
 */
export function table(label, columns, rows) {
  const variant = (index) => (columns[index].startsWith(">") ? "figure" : "");
  const names = columns.map((name) => name.replace(/^>/, ""));
  const head = names.map((name, index) => h(`th.${variant(index)}`, { scope: "col" }, name));
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, index) => h(`td.${variant(index)}`, { "data-column": names[index] }, cell)),
    ),
  );
  return h(".table", { tabindex: 0 }, h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body)));
}
