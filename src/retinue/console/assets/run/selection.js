// Turns what a person has selected on a run's page into texts to trace.

import { h, setStyle } from "../lib/dom.js";
import { currentUrlWith, navigate } from "../lib/router.js";
import { button } from "../parts/controls.js";

/** A longer text is traced by its beginning. */
export const MAX_TRACED_LENGTH = 400;
const MAX_PIECES = 8;
/** Text in two of these is not one text in the record, or has Markdown's bullets and bars in between. */
const BLOCKS = "p, li, td, th, h3, h4, h5, h6, pre, .text, .literal, .name, [data-traceable]";
const NOT_CONTENT = "button, .size, .preview, .ellipsis, .message > h4, .empty";
const WORD_CHARACTER = String.raw`(?![\u3040-\u9fff])[\p{L}\p{M}\p{N}]`;
/** A word or a number with its separators. Scripts that put no spaces between words have none. */
const WORD = new RegExp(String.raw`(?:${WORD_CHARACTER}|(?<=\d)[.,'\u00a0\u2009\u202f](?=\d))+`, "gu");
const MASK_LABEL = /\[[a-z][a-z ]*\]/;

/** Marks a node as one whose text is a value of the run, and returns it. */
export function traceable(node) {
  if (node) node.toggleAttribute("data-traceable", true);
  return node;
}

/** Shows the trace of the first of the texts, and offers the others. With none it closes the trace. */
export const trace = (...texts) => navigate(currentUrlWith({ why: texts }));

/** The part of a text from `start` to `end`, with the rest of any word or number that those cut through. */
function wholeWords(text, start, end) {
  let [from, to] = [start, Math.min(end, start + MAX_TRACED_LENGTH)];
  for (const { index, 0: word } of text.matchAll(WORD)) {
    if (index >= to) break;
    if (word.length > MAX_TRACED_LENGTH) continue;
    if (index + word.length > from) [from, to] = [Math.min(from, index), Math.max(to, index + word.length)];
  }
  return text.slice(from, to);
}

/** For each block within `root` that the range touches: its text, and where the selected part starts and ends. */
function selectedBlocks(root, range) {
  const blocks = new Map();
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    const text = node.localName === "br" ? "\n" : node.data;
    if (!text || node.parentElement.closest(NOT_CONTENT)) continue;
    const element = node.parentElement.closest(BLOCKS);
    if (!blocks.has(element)) blocks.set(element, { element, text: "" });
    const block = blocks.get(element);
    if (range.intersectsNode(node)) {
      block.start ??= block.text.length + (node === range.startContainer ? range.startOffset : 0);
      block.end = block.text.length + (node === range.endContainer ? range.endOffset : text.length);
    }
    block.text += text;
  }
  return [...blocks.values()].filter(({ start, end }) => end > start);
}

function selectedTexts(pane, range, revealed) {
  const roots = [...pane.querySelectorAll("[data-traceable]")].filter((root) => range.intersectsNode(root));
  const blocks = roots.flatMap((root) => selectedBlocks(root, range));
  const values = blocks.filter(({ element }) => !element.matches(".name"));
  const texts = (values.length ? values : blocks)
    .slice(0, MAX_PIECES)
    .map(({ text, start, end }) => wholeWords(text, start, end));
  // What stands for masked text is in no value, so the text on each side of it is traced.
  const hasContent = (text) => /[\p{L}\p{N}]/u.test(text);
  const unmasked = revealed ? texts : texts.flatMap((text) => text.split(MASK_LABEL));
  const pieces = (unmasked.some(hasContent) ? unmasked : texts).filter(hasContent).map((text) => text.trim());
  return [...new Set(pieces)].slice(0, MAX_PIECES);
}

/** Floats a button by any traceable text that is selected in the pane. */
export function offerTracing(view, pane, signal) {
  let texts;
  function traceSelection() {
    getSelection().removeAllRanges();
    trace(...texts);
  }
  const traceButton = h(".offer", button("search", "Trace to its source", traceSelection, "primary"));
  // Otherwise the selection would be cleared before the click.
  traceButton.addEventListener("mousedown", (event) => event.preventDefault());
  function place() {
    const selection = getSelection();
    const range = !selection.isCollapsed && selection.getRangeAt(0);
    texts = range ? selectedTexts(pane, range, view.reader.revealed) : [];
    if (!texts.length) return traceButton.remove();
    const { left, width, bottom } =
      [...range.getClientRects()].findLast((box) => box.width > 0) ?? range.getBoundingClientRect();
    setStyle(traceButton, {
      left: `${Math.min(Math.max(left + width / 2, 100), innerWidth - 100)}px`,
      top: `${Math.min(Math.max(bottom + 8, 60), innerHeight - 110)}px`,
    });
    if (!traceButton.isConnected) pane.after(traceButton);
  }
  document.addEventListener("selectionchange", place, { signal });
  document.addEventListener("scroll", place, { signal, capture: true });
}
