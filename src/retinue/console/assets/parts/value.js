// Shows any JSON value, however large: what is folded or far down is drawn only when it is asked for.
//
// `decorate` turns a piece of text into nodes, as for marking figures.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, isObject, number, oneLine } from "../lib/format.js";
import { button } from "./controls.js";

const ROWS = 50;
const CHARACTERS = 3000;
const LONGEST_MARKDOWN = 100_000;
const plain = (text) => text;

const isNested = (value) => (Array.isArray(value) || isObject(value)) && Object.keys(value).length > 0;

export function longText(text, decorate = plain) {
  if (text.length <= CHARACTERS) return h(".text", decorate(text));
  const all = button(null, `Show all ${number(text.length)} characters`, () => fill(node, decorate(text)), "link");
  const node = h(".text", decorate(text.slice(0, CHARACTERS)), "… ", all);
  return node;
}

function rows(value, decorate, depth) {
  const [entries, node] = [Object.entries(value), h(".entries")];
  const unfolded = depth < 2 && entries.length <= 12;
  function entry([name, item]) {
    if (!isNested(item)) return h(".entry", h("span.name", name), valueView(item, decorate));
    const size = counted(Object.keys(item).length, Array.isArray(item) ? "item" : "field");
    const unfold = () => fold.children.length === 1 && fold.append(rows(item, decorate, depth + 1));
    const head = h("summary", h("span.name", name), h("span.size", size), h("span.glimpse", oneLine(item)));
    const fold = h("details", { open: unfolded, ontoggle: unfold }, head);
    if (unfolded) unfold();
    return fold;
  }
  function add(from, count) {
    const left = entries.length - from - count;
    const more =
      left > 0 &&
      button(null, `Show more (${number(left)} left)`, () => (more.remove(), add(from + count, count * 2)), "link");
    node.append(...entries.slice(from, from + count).map(entry), ...(more ? [more] : []));
  }
  add(0, ROWS);
  return node;
}

export function valueView(value, decorate = plain) {
  if (isNested(value)) return rows(value, decorate, 0);
  return typeof value === "string" && value
    ? longText(value, decorate)
    : h("span.literal", decorate(JSON.stringify(value ?? null)));
}

let lastProse = {};

function build(element, decorate) {
  if (typeof element === "string") return decorate(element);
  const away =
    element.tag === "a" ? { target: "_blank", rel: "noopener noreferrer", title: element.attributes.href } : {};
  const tag = element.tag.replace(/^h(\d)$/, (_, level) => `h${Math.min(+level + 2, 6)}`); // below the page's own
  return h(
    tag,
    { ...element.attributes, ...away },
    element.children.map((child) => build(child, decorate)),
  );
}

/** Like `valueView`, but text is taken as Markdown. */
export function rendered(value, decorate = plain) {
  const node = h(".prose", valueView(value, decorate));
  if (typeof value !== "string" || !value || value.length > LONGEST_MARKDOWN) return node;
  if (lastProse.text !== value) lastProse = { text: value, elements: post("/markdown", { text: value }) };
  node.ariaBusy = "true";
  lastProse.elements
    .then((elements) =>
      fill(
        node,
        elements.map((element) => build(element, decorate)),
      ),
    )
    .catch(() => (lastProse = {})) // the plain text stays
    .finally(() => (node.ariaBusy = null));
  return node;
}
