// Two values side by side, with what differs marked.

import { fill, h } from "../lib/dom.js";
import { isObject, number, sameValue } from "../lib/format.js";
import { button } from "./controls.js";
import { valueView } from "./value.js";

const MAX_ROWS = 40;

/** Whether the value holds what masking leaves behind, like `[email]`. Two addresses then look the same. */
export const looksMasked = (value) => /\[(?!(true|false|null)\])[a-z][a-z ]*\]/.test(JSON.stringify(value));

/** The text, with the part that differs from `other` wrapped in `tag`. A shared start and end stay unmarked. */
export function markChanges(tag, text, other) {
  const [mine, theirs] = [text, other].map((one) => one.match(/[\p{L}\p{N}]+|[\s\S]/gu) ?? []);
  const shortest = Math.min(mine.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shortest && mine[head] === theirs[head]) head++;
  while (head + tail < shortest && mine.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const [before, middle, after] = [
    mine.slice(0, head),
    mine.slice(head, mine.length - tail),
    mine.slice(mine.length - tail),
  ];
  return [before.join(""), middle.length > 0 && h(tag, middle.join("")), after.join("")];
}

/** A row for each field. Below the top, only what differs is taken apart. A side that lacks the field has undefined. */
function rowsOf(left, right, path) {
  const same = sameValue(left, right);
  const alike = [isObject, Array.isArray].some((isKind) => isKind(left) && isKind(right));
  const names = alike && !(same && path.length) ? Object.keys({ ...left, ...right }) : [];
  if (!names.length) return [{ name: path.join("."), left, right, same }];
  const fieldOf = (value, name) => (Object.hasOwn(value, name) ? value[name] : undefined);
  return names.flatMap((name) => rowsOf(fieldOf(left, name), fieldOf(right, name), [...path, name]));
}

function changedValue(tag, value, other) {
  if (value === undefined) return h("span.muted", "Not given");
  if (value && typeof value === "string" && typeof other === "string")
    return h(".text", markChanges(tag, value, other));
  return h(`${tag}.text.mono`, JSON.stringify(value, null, 2));
}

function rowView({ name, left, right, same }, named) {
  const cells = same
    ? [valueView(left), [valueView(right), looksMasked(right) && h("span.tag", "masked, so it may differ")]]
    : [changedValue("del", left, right), changedValue("ins", right, left)];
  return h(
    same ? "tr" : "tr.differs",
    named && h("th", { scope: "row" }, name),
    cells.map((cell) => h("td", cell)),
  );
}

/** A table of two JSON values, field by field. Each side is `[label, value]`. */
export function sideBySide([leftLabel, left], [rightLabel, right]) {
  const rows = rowsOf(left, right, []);
  const named = rows.some(({ name }) => name);
  const view = (some) => some.map((row) => rowView(row, named));
  const first = rows.length > MAX_ROWS ? rows.filter(({ same }) => !same).slice(0, MAX_ROWS) : rows;
  const body = h("tbody", view(first));
  function showAll() {
    fill(body, view(rows));
    more.remove();
  }
  const differing = rows.filter(({ same }) => !same).length;
  const label = `Show all ${number(rows.length)} fields (${number(differing)} changed)`;
  const more = first.length < rows.length && button(null, label, showAll, "link");
  const head = h(
    "tr",
    named && h("td"),
    [leftLabel, rightLabel].map((text) => h("th", { scope: "col" }, text)),
  );
  return h(".comparison", h("table", h("thead", head), body), more);
}
