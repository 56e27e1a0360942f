// Shows any JSON value, however large: what is folded or far down is drawn only when it is asked for.
//
// `decorate` turns a piece of text into nodes, as for marking figures.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isObject, number, oneLine, pluralize } from "../lib/format.js";
import { button } from "./controls.js";
import { hasImage, imageView, isImage } from "./image.js";

const FIRST_ROWS = 50;
const MAX_PARTS = 200;
const FIRST_CHARACTERS = 3000;
const MAX_MARKDOWN_LENGTH = 100_000;
const plain = (text) => text;

const isNested = (value) => (Array.isArray(value) || isObject(value)) && Object.keys(value).length > 0;
const isMultiline = (value) => typeof value === "string" && value.trim().includes("\n");

/** The start of a text, with a button that shows the rest. */
export function longText(text, decorate = plain) {
  if (text.length <= FIRST_CHARACTERS) return h(".text", decorate(text));
  const all = button(null, `Show all ${number(text.length)} characters`, () => fill(node, decorate(text)), "link");
  const node = h(".text", decorate(text.slice(0, FIRST_CHARACTERS)), h("span.ellipsis", "… "), all);
  return node;
}

function rows(value, decorate, depth) {
  const [entries, node] = [Object.entries(value), h(".entries")];
  const unfolded = depth < 2 && entries.length <= 12;
  function entry([name, item]) {
    if (!isNested(item) || hasImage(item))
      return h(isMultiline(item) ? ".entry.multiline" : ".entry", h("span.name", name), valueView(item, decorate));
    const size = pluralize(Object.keys(item).length, Array.isArray(item) ? "item" : "field");
    const unfold = () => fold.children.length === 1 && fold.append(rows(item, decorate, depth + 1));
    const head = h("summary", h("span.name", name), h("span.size", size), h("span.preview", oneLine(item)));
    const fold = h("details", { open: unfolded, ontoggle: unfold }, head);
    if (unfolded) unfold();
    return fold;
  }
  function add(from, count) {
    const left = entries.length - from - count;
    const showMore = () => {
      more.remove();
      add(from + count, count * 2);
    };
    const more = left > 0 && button(null, `Show more (${number(left)} left)`, showMore, "link");
    node.append(...entries.slice(from, from + count).map(entry), ...(more ? [more] : []));
  }
  add(0, FIRST_ROWS);
  return node;
}

/** Any JSON value. Objects and arrays become rows that fold. */
export function valueView(value, decorate = plain) {
  if (isImage(value)) return imageView(value);
  if (hasImage(value) && value.length <= MAX_PARTS) {
    return h(
      ".parts",
      value.map((part) => valueView(part?.trim?.() || part, decorate)),
    );
  }
  if (isNested(value)) return rows(value, decorate, 0);
  return typeof value === "string" && value
    ? longText(value, decorate)
    : h("span.literal", decorate(JSON.stringify(value ?? null)));
}

/** The last text that the server parsed, so that drawing it again needs no request. */
let lastMarkdown = {};

function markdownElement(element, decorate) {
  if (typeof element === "string") return decorate(element);
  const externalLink =
    element.tag === "a" ? { target: "_blank", rel: "noopener noreferrer", title: element.attributes.href } : {};
  // The page's own headings take the first two levels.
  const tag = element.tag.replace(/^h(\d)$/, (_, level) => `h${Math.min(+level + 2, 6)}`);
  return h(
    tag,
    { ...element.attributes, ...externalLink, tabindex: ["pre", "table"].includes(tag) ? 0 : null },
    element.children.map((child) => markdownElement(child, decorate)),
  );
}

/** Like `valueView`, but text is taken as Markdown. */
export function markdownView(value, decorate = plain) {
  const node = h(".prose", valueView(value, decorate));
  if (typeof value !== "string" || !value || value.length > MAX_MARKDOWN_LENGTH) return node;
  if (lastMarkdown.text !== value) lastMarkdown = { text: value, elements: post("/markdown", { text: value }) };
  node.ariaBusy = "true";
  lastMarkdown.elements
    .then((elements) =>
      fill(
        node,
        elements.map((element) => markdownElement(element, decorate)),
      ),
    )
    .catch(() => {
      lastMarkdown = {}; // the plain text stays
    })
    .finally(() => {
      node.ariaBusy = null;
    });
  return node;
}
