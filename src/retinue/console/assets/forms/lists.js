// The control for a list: a row for each item, with buttons to add and remove them.

import { fill, h, moveFocusTo } from "../lib/dom.js";
import { isObject, number, oneLine, pluralize } from "../lib/format.js";
import { button, iconButton, table } from "../parts/controls.js";
import { asksForFile, isFile, shapeOf } from "./schema.js";
import { filePicker } from "./uploads.js";

const ROWS_AT_ONCE = 20;
const PREVIEWED = 3;
const MAX_COLUMNS = 8;

const isRecord = (item) => isObject(item) && !isFile(item);

/** Focuses the first thing in the node that takes a value. */
export const focusWithin = (node) =>
  (
    node.querySelector("textarea, input:not([hidden]), select:not(.type)") ?? node.querySelector("select, button")
  )?.focus();

function preview(name, records) {
  const columns = Object.keys(records[0]).slice(0, MAX_COLUMNS);
  const cells = (record) => columns.map((column) => (record?.[column] == null ? "" : oneLine(record[column])));
  return table(
    `The first rows of ${name}`,
    columns.map((column) => ` ${column}`),
    records.slice(0, PREVIEWED).map(cells),
  );
}

/** `controlFor` makes the control of an item. */
export function listControl(slot, controlFor) {
  const { name, schema, form } = slot;
  const { variants, untyped } = shapeOf(schema.items, form.schema);
  const [first] = variants;
  const isText = variants.length === 1 && first.type === "string" && !first.format;
  const isTable = first.type === "object" && !asksForFile(first);
  const [list, rest] = [h("ol.items"), h(".stack")];
  /** The rows that have controls, and then the values that are yet to get theirs. */
  let [rows, undrawn] = [[], [...(slot.value ?? [])]];

  function addRow(value, at = rows.length) {
    const itemName = `${name} ${at + 1}`;
    const itemSchema = schema.prefixItems?.[at] ?? (untyped && value === undefined ? likeTheOthers() : schema.items);
    const control = controlFor({ name: itemName, value, required: true, isItem: true, form }, itemSchema);
    const row = { control, isNew: value === undefined };
    const remove = iconButton("close", `Remove ${itemName}`, () => removeRow(row));
    row.node = h("li", h(".grow", control.node), remove);
    if (isText) watchText(row);
    list.insertBefore(row.node, rows[at]?.node);
    rows.splice(at, 0, row);
    return row;
  }

  /** With no schema for the items, a new one takes its type and its fields from the first. */
  function likeTheOthers() {
    const [example] = slot.value ?? [];
    if (isRecord(example))
      return { properties: Object.fromEntries(Object.entries(example).map(([key, item]) => [key, scalarLike(item)])) };
    return scalarLike(example);
  }

  function removeRow(row) {
    const at = rows.indexOf(row);
    rows.splice(at, 1);
    row.node.remove();
    if (rows.length) focusWithin((rows[at] ?? rows[at - 1]).node);
    else moveFocusTo(adder);
    form.onChange();
  }

  /** Enter begins the next item, pasted lines become items, and commas do if the person says so. */
  function watchText(row) {
    const box = row.node.querySelector("textarea");
    if (!box) return;
    const offer = button(null, "Split at the commas", () => split(/[,;，、]/), "link");
    let hadLines = box.value.includes("\n");
    function split(separator) {
      const [own = "", ...others] = box.value
        .split(separator)
        .map((text) => text.trim())
        .filter(Boolean);
      box.value = own;
      offer.remove();
      const added = others.map((text, index) => addRow(text, rows.indexOf(row) + index + 1));
      focusWithin((added.at(-1) ?? row).node);
      form.onChange();
    }
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
      event.preventDefault();
      if (box.value.trim()) focusWithin(addRow(undefined, rows.indexOf(row) + 1).node);
    });
    box.addEventListener("input", ({ inputType }) => {
      if (!hadLines && inputType !== "insertLineBreak" && box.value.includes("\n")) return split("\n");
      hadLines = box.value.includes("\n");
      if (/\S\s*[,;，、]\s*\S/.test(box.value)) box.after(offer);
      else offer.remove();
    });
  }

  function drawMore(count) {
    const added = undrawn.splice(0, count).map((value) => addRow(value));
    const label = rows.length ? `Show more (${number(undrawn.length)} left)` : "Edit the rows";
    const more = button(null, label, () => focusWithin(drawMore(ROWS_AT_ONCE)[0].node), "link");
    const clear = button(null, "Remove them", () => replaceAll([]) || moveFocusTo(adder), "link");
    const summary = () => [
      preview(name, undrawn),
      h(".row", h("span.grow", pluralize(undrawn.length, "row")), more, clear),
    ];
    fill(rest, undrawn.length > 0 && (rows.length ? more : summary()));
    return added;
  }

  function replaceAll(values) {
    [rows, undrawn] = [[], values];
    fill(list);
    drawMore(values.length > PREVIEWED && values.every(isRecord) ? 0 : ROWS_AT_ONCE);
  }

  function items() {
    const filled = rows.filter(({ control, isNew }) => !(isNew && control.isEmpty()));
    const isKept = (value) => value !== undefined && (value !== "" || slot.value?.includes(""));
    return [...filled.map(({ control }) => control.read()).filter(isKept), ...undrawn];
  }

  function addItem() {
    const row = addRow(undefined);
    focusWithin(row.node);
  }

  const adder = button("plus", isTable ? "Add a row" : "Add an item", addItem);
  adder.ariaLabel = `${adder.textContent} to ${name}`;
  const isScalar = !untyped && !["object", "array"].includes(first.type);
  const picker =
    !isScalar &&
    filePicker(slot, isTable ? "Upload a table" : "Upload files", (value) =>
      replaceAll(form.leniently(items).concat(value)),
    );
  replaceAll(undrawn);
  if (slot.value === undefined && isScalar) addRow(undefined);
  const hint = isText && h("small.muted", "One item a line. Shift+Enter breaks a line within an item.");
  return {
    node: h(".list", list, rest, hint, h(".row.wrap", picker?.button, adder), picker?.error),
    read() {
      const all = items();
      return all.length || slot.value || (slot.required && !slot.nullable && form.strict) ? all : undefined;
    },
  };
}

const scalarLike = (value) => (["string", "number", "boolean"].includes(typeof value) ? { type: typeof value } : {});
