// Images that stand inside a value as Base64, in the forms that `types/inline.py` lists.

import { h } from "../lib/dom.js";
import { isObject } from "../lib/format.js";

// Only these are drawn. An SVG is a document, and an address would tell its owner who is looking.
const DATA_URL = /^data:image\/(png|jpeg|gif|webp);base64,/;

/** The value as a `data:` address if it is such an image, or else null. */
function imageUrl(value) {
  if (!isObject(value)) return null;
  const source = value.kind === "binary" ? value : value.type === "image" && value.source;
  const url = source ? `data:${source.media_type};base64,${source.data}` : (value.image_url?.url ?? value.image_url);
  return typeof url === "string" && DATA_URL.test(url) ? url : null;
}

export const isImage = (value) => imageUrl(value) !== null;

/** Whether the value is an image, or a list with one among its items. */
export const hasImage = (value) => [value].flat().some(isImage);

/** The image in small, as a button that shows it at full width. */
export function imageView(value) {
  const src = imageUrl(value).replaceAll("-", "+").replaceAll("_", "/");
  const toggle = () => node.setAttribute("aria-expanded", node.getAttribute("aria-expanded") !== "true");
  const attributes = { type: "button", title: "Enlarge or shrink", "aria-expanded": false, onclick: toggle };
  const node = h("button.picture", attributes, h("img", { src, alt: "An image in the record" }));
  return node;
}
