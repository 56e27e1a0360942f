// Chooses the control for a value, by its schema or else by what it holds, and builds those for objects and files.
//
// A slot is the place of a value in a form:
//   name      what errors and screen readers call it, like `posts 2 text`
//   label     what is written above it, if anything
//   value     what it holds at first, or undefined
//   required  whether it may not be left out
//   form      what all slots share: the whole `schema`, `uploads`, `onChange`, `strict` and `leniently`

import { fill, h } from "../lib/dom.js";
import { fileSize, isObject } from "../lib/format.js";
import { button, iconButton, select } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { focusWithin, listControl } from "./lists.js";
import { choiceControl, dateControl, fieldError, numberControl, textControl } from "./scalars.js";
import { asksForFile, fits, isFile, shapeOf, typeOf } from "./schema.js";
import { filePicker } from "./uploads.js";

const TYPE_NAMES = {
  string: "Text",
  number: "Number",
  integer: "Whole number",
  boolean: "Yes or no",
  array: "List",
  object: "Fields",
  null: "Nothing",
};
const FILE = { type: "object", title: "File", required: ["artifact"] };

const ownField = (value, key) => (value && Object.hasOwn(value, key) ? value[key] : undefined);

function fileControl(slot) {
  let file = slot.value;
  const shown = h("span.row.grow");
  function take(value) {
    file = value;
    fill(
      shown,
      isFile(file) && [icon("file"), h("span.clip", file.artifact), h("span.muted.small.figure", fileSize(file.bytes))],
    );
  }
  const picker = !(slot.isItem && file) && filePicker({ ...slot, schema: FILE }, "Choose a file", take);
  take(file);
  return { node: [h(".row.file", shown, picker?.button), picker?.error], read: () => file };
}

function textOrFileControl(slot) {
  const control = textControl(slot);
  const picker = slot.isTopField && filePicker(slot, null, (text) => (control.node.value = text));
  return picker ? { ...control, node: [h(".row.top", control.node, picker.button), picker.error] } : control;
}

function objectControl(slot) {
  const { name, value, schema, form } = slot;
  const { properties = {}, required = [], additionalProperties } = schema;
  const [fields, rows] = [new Map(), h(".fields")];
  function addField(key) {
    const isDeclared = Object.hasOwn(properties, key) || required.includes(key);
    const place = { name: slot.isTop ? key : `${name} ${key}`, label: key, value: ownField(value, key), form };
    const marks = { required: required.includes(key), isTopField: slot.isTop, isDeclared };
    const control = controlFor({ ...place, ...marks }, ownField(properties, key) ?? additionalProperties);
    fields.set(key, control);
    rows.append(control.node);
    return control.node;
  }
  for (const key of new Set([...Object.keys(value ?? {}), ...Object.keys(properties), ...required])) addField(key);

  const newName = h("input", {
    "aria-label": `Name of a new field of ${name}`,
    placeholder: "A field's name",
    onkeydown,
  });
  function addNamed() {
    const key = newName.value.trim();
    newName.value = "";
    if (key) focusWithin(fields.get(key)?.node ?? addField(key));
    else newName.focus();
  }
  function onkeydown({ key, isComposing }) {
    if (key === "Enter" && !isComposing) addNamed();
  }
  const isOpen = isObject(additionalProperties) || (!fields.size && additionalProperties !== false);
  function read() {
    const entries = [...fields].map(([key, control]) => [key, control.read()]).filter(([, item]) => item !== undefined);
    return entries.length || value || form.strict ? Object.fromEntries(entries) : undefined;
  }
  return { node: [rows, isOpen && h(".row", newName, button("plus", "Add the field", addNamed))], read };
}

/** An object that may be left out gets its fields only when it is asked for. So a schema may refer to itself. */
function optionalObjectControl(slot) {
  const node = h(".stack");
  let inner;
  function draw(isGiven, value) {
    inner = isGiven ? objectControl({ ...slot, value }) : null;
    function toggle() {
      draw(!isGiven);
      focusWithin(node);
      slot.form.onChange();
    }
    const remove = () => iconButton("close", `Leave ${slot.name} out`, toggle);
    fill(
      node,
      isGiven
        ? h(".row.top", h(".grow", inner.node), remove())
        : h(".row", button("plus", `Give ${slot.label}`, toggle)),
    );
  }
  draw(slot.value != null, slot.value);
  return { node, read: () => inner?.read() ?? (slot.value === null ? null : undefined) };
}

function variantControl(slot) {
  const { value, schema, form } = slot;
  if (schema.enum || schema.type === "boolean") return choiceControl(slot);
  if (isFile(value) || (form.uploads && !slot.isTop && value == null && asksForFile(schema))) return fileControl(slot);
  const isOptional = slot.isDeclared && (slot.nullable || !slot.required);
  if (schema.type === "object") return (isOptional ? optionalObjectControl : objectControl)(slot);
  if (schema.type === "array") return listControl(slot, controlFor);
  if (schema.type === "null") return { node: [], read: () => null };
  if (schema.type !== "string") return numberControl(slot);
  return (["date", "date-time"].includes(schema.format) ? dateControl : textOrFileControl)(slot);
}

/** The labelled control for a slot: its `node`, `read`, and `isEmpty`. `read` throws if the value cannot be sent. */
export function controlFor(given, schema) {
  const { variants: declared, ...shape } = shapeOf(schema, given.form.schema);
  const slot = { ...given, ...shape };
  const { name, label, value, form, untyped, nullable } = slot;
  const variants = untyped && form.uploads && !slot.isTop ? [...declared, FILE] : [...declared];
  let at = value === undefined ? 0 : variants.findIndex((variant) => fits(value, variant));
  if (at < 0) at = value === null || variants[0].enum ? 0 : variants.push({ type: typeOf(value) }) - 1;

  const body = h(".control");
  let control;
  function draw(index) {
    control = variantControl({ ...slot, schema: variants[index], value: index === at ? value : undefined });
    fill(body, control.node);
  }
  draw(at);
  const typeName = (variant) =>
    variant.enum ? "Choice" : (variant.type === "object" && variant.title) || TYPE_NAMES[variant.type];
  const typePicker =
    (untyped ? value == null : variants.length > 1) &&
    select(
      {
        class: "type",
        "aria-label": `Kind of value for ${name}`,
        onchange: ({ target }) => draw(target.selectedIndex),
      },
      variants.map((variant, index) => [index, typeName(variant)]),
      at,
    );
  const isOptional = slot.isDeclared && !slot.required && value === undefined;
  const head = h(".row", h("span.grow.name", label, isOptional && h("span.muted", " (optional)")), typePicker);
  const node = h(".slot", (label || typePicker) && head, body, slot.description && h("small.muted", slot.description));
  head.firstChild.addEventListener("click", () => focusWithin(body));

  function read() {
    const found = control.read();
    if (found !== undefined) return found;
    if (nullable && (slot.required || value !== undefined) && form.strict) return null;
    if (slot.required && form.strict && !(slot.isItem && value !== undefined) && slot.fallback === undefined) {
      throw fieldError(
        body.querySelector("textarea, input:not([hidden]), select, button"),
        `${name} is missing. Fill it in.`,
      );
    }
  }
  return { node, read, isEmpty: () => form.leniently(read) === undefined };
}
