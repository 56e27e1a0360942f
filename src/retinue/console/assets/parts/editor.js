// Edits a JSON value: field by field where it is an object, guided by its schema if it has one.

import { parse } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isObject, sameValue } from "../lib/format.js";
import { button, field, select } from "./controls.js";

/** The schema with its `$ref` followed, and with an `anyOf` of one type and null reduced to that type. */
function resolveSchema(schema, rootSchema) {
  const target = schema?.$ref
    ?.split("/")
    .slice(1)
    .reduce((part, name) => part?.[name], rootSchema);
  const others = schema?.anyOf?.filter((one) => one.type !== "null");
  return { ...(target ?? (others?.length === 1 ? resolveSchema(others[0], rootSchema) : {})), ...schema };
}

/** Refuses a number like `1e999`, which would be sent as null. */
function parseFinite(text) {
  JSON.parse(text, (_, value) => {
    if (value === Infinity || value === -Infinity) throw new Error("a number is too large");
  });
  return parse(text);
}

/** A control, and a function that reads it. An untouched control gives back the very value that it was given. */
function valueControl(name, value, schema, required) {
  const choices = schema.enum ?? ((schema.type ?? typeof value) === "boolean" ? [true, false] : null);
  const takesText = schema.type === "string" || Boolean(schema.enum?.every((one) => typeof one === "string"));
  const isText = value == null ? takesText : typeof value === "string";
  const toText = (one) => (one === undefined ? "" : isText ? (one ?? "") : JSON.stringify(one, null, 2));
  const options = choices && [...new Set([value, ...choices])];
  const hint =
    schema.default === undefined ? schema.type && !isText && `${schema.type}, as JSON` : toText(schema.default);
  const node = options
    ? select(
        { required },
        options.map((one) => [toText(one), toText(one)]),
        toText(value),
      )
    : h(`textarea.${isText ? "" : "mono"}`, { required, placeholder: hint || null, spellcheck: String(isText) });
  node.value = toText(value);
  const initialText = node.value;
  function read() {
    if (node.value === initialText) return value;
    if (isText) return node.value;
    try {
      return node.value.trim() ? parseFinite(node.value) : undefined;
    } catch (error) {
      if (!schema.type && value === undefined && !/^\s*[[{]/.test(node.value)) return node.value;
      throw new Error(`${name} is not valid JSON: ${error.message}`);
    }
  }
  return { node, read };
}

function fieldControls(value, schema, rootSchema) {
  const names = [...new Set([...Object.keys(value ?? {}), ...Object.keys(schema.properties ?? {})])];
  const controls = names.map((name) => {
    const fieldSchema = resolveSchema(schema.properties?.[name], rootSchema);
    const given = value && Object.hasOwn(value, name) ? value[name] : undefined;
    const required = given === undefined && Boolean(schema.required?.includes(name));
    return { name, hint: fieldSchema.description, ...valueControl(name, given, fieldSchema, required) };
  });
  return {
    node: controls.map(({ name, node, hint }) => field(name, node, hint)),
    read: () =>
      Object.fromEntries(controls.map(({ name, read }) => [name, read()]).filter(([, item]) => item !== undefined)),
  };
}

/** The edit of `before`, as an edit of `after`: what it left alone takes the new value. */
function rebased(edit, before, after) {
  if (sameValue(edit, before)) return after;
  if (![edit, before, after].every(isObject)) return edit;
  const inBoth = (name) => Object.hasOwn(before, name) && Object.hasOwn(after, name);
  return Object.fromEntries(
    Object.entries(edit).map(([name, item]) => [name, inBoth(name) ? rebased(item, before[name], after[name]) : item]),
  );
}

/**
 * Returns the editor's `node` and three functions. `read` gives the edited value, which is undefined for an empty box,
 * or throws if it is not valid JSON. `changed` says whether it differs from the given value. `rebase` replaces the
 * given value and keeps the changes, as when masked text is revealed.
 */
export function editor(label, value, given) {
  const [node, schema] = [h(".stack.editor"), resolveSchema(given, given)];
  let [original, current] = [value, null];
  function draw(shown, asJson) {
    const fields = Object.keys(isObject(shown) ? shown : {}).length + Object.keys(schema.properties ?? {}).length;
    const hasFields = fields > 0 && fields < 80 && (shown === undefined || isObject(shown));
    const switchButton =
      hasFields &&
      button("code", asJson ? "Edit by field" : "Edit as JSON", () => draw(current.read(), !asJson), "link");
    current = hasFields && !asJson ? fieldControls(shown, schema, given) : valueControl(label, shown, schema, false);
    current.asJson = asJson;
    fill(node, hasFields && !asJson ? current.node : field(label, current.node), switchButton);
  }
  function rebase(newValue) {
    if (sameValue(newValue, original)) return;
    try {
      draw(rebased(current.read(), original, newValue), current.asJson);
    } catch {
      // Half-typed JSON stays as it is.
    }
    original = newValue;
  }
  draw(value, false);
  return { node, read: () => current.read(), changed: () => !sameValue(current.read(), original), rebase };
}
