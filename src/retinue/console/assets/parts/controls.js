// Buttons, menus, tabs and fields.

import { h } from "../lib/dom.js";
import { go, here, query } from "../lib/router.js";
import { icon } from "./icons.js";
import { toast } from "./states.js";

/** If `act` fails, a toast says why. `look` is a class, like `primary`. */
export function button(symbol, label, act, look = "") {
  async function onclick() {
    try {
      await act();
    } catch (error) {
      toast("warning", error.message);
    }
  }
  return h(`button.button.${look}`, { type: "button", onclick }, symbol && icon(symbol), label);
}

export function iconButton(symbol, label, act) {
  const node = button(symbol, null, act, "quiet.square");
  return Object.assign(node, { title: label, ariaLabel: label });
}

export const copyButton = (text) =>
  navigator.clipboard &&
  iconButton("copy", "Copy", () => navigator.clipboard.writeText(text()).then(() => toast("check", "Copied.")));

export function menu(label, face, ...items) {
  const list = h(".menu", { popover: "auto", onclick: () => list.hidePopover() }, items);
  function place() {
    const { bottom, right } = opener.getBoundingClientRect();
    list.style.top = `${bottom + scrollY + 6}px`;
    list.style.left = `${Math.max(right, 228)}px`;
  }
  const opener = h("button.button", { type: "button", "aria-label": label, onclick: place }, face);
  opener.popoverTargetElement = list;
  return h("span.menu-holder", opener, list);
}

/** Links that set `tab` in the URL. `labels` is by tab. */
export function tabs(labels, current) {
  const link = ([tab, label]) =>
    h("a", { href: here({ tab, why: null, artifact: null }), "aria-current": tab === current ? "page" : null }, label);
  return h("nav.tabs", { "aria-label": "Views" }, Object.entries(labels).map(link));
}

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small.muted", hint));

export const checkbox = (name, label) => h("label.check", h("input", { type: "checkbox", name }), label);

/** `choices` are pairs of value and label. */
export const select = (attributes, choices, chosen) =>
  h(
    "select",
    attributes,
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** A select or a search box that stands for one parameter of the URL. */
export function filter(name, label, choices) {
  const value = query()[name] ?? "";
  const apply = () => go(here({ [name]: node.value.trim(), page: null }), { replace: !choices });
  let typing;
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => node.isConnected && apply(), 250);
  };
  const known = choices && (choices.some(([one]) => one === value) ? choices : [...choices, [value, value]]);
  const node = known
    ? select({ "aria-label": label, "data-filter": name, onchange: apply }, known, value)
    : h("input", { type: "search", "aria-label": label, "data-filter": name, placeholder: label, value, oninput });
  return known ? node : h(".search", icon("search"), node);
}

/** After Back or a link has changed the URL under them. */
export function refreshFilters(root) {
  for (const node of root.querySelectorAll("[data-filter]")) {
    const wanted = query()[node.dataset.filter] ?? "";
    if (node.value.trim() !== wanted) node.value = wanted;
  }
}

export const PERIODS = [
  ["", "All time"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];

export const pageNumber = () => Math.max(parseInt(query().page, 10) || 1, 1);

export function pager(more) {
  const page = pageNumber();
  const link = (to, able, ...face) =>
    h("a.button", able ? { href: here({ page: to > 1 ? to : null }) } : { "aria-disabled": true }, face);
  if (page === 1 && !more) return null;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    link(page - 1, page > 1, icon("left"), "Previous"),
    h("span.muted", `Page ${page}`),
    link(page + 1, more, "Next", icon("right")),
  );
}

/** `columns` are headings; one that starts with `>` holds numbers. */
export function table(label, columns, rows) {
  const look = (index) => (columns[index].startsWith(">") ? "figure" : "");
  const head = columns.map((name, index) => h(`th.${look(index)}`, { scope: "col" }, name.replace(">", "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, index) => h(`td.${look(index)}`, cell)),
    ),
  );
  return h(".table", h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", body)));
}
