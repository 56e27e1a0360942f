// Edits a JSON value: field by field where it is an object, guided by its schema if it has one.

import { parse } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isObject } from "../lib/format.js";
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

/** A control, and a function that reads it. An untouched control gives back the very value that it was given. */
function valueControl(name, value, schema, required) {
  const choices = schema.enum ?? ((schema.type ?? typeof value) === "boolean" ? [true, false] : null);
  const isText = value == null ? schema.type === "string" : typeof value === "string";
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
      return node.value.trim() ? parse(node.value) : undefined;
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
    read: () => Object.fromEntries(controls.map(({ name, read }) => [name, read()])),
  };
}

/** Returns the editor's `node`, and `read`, which gives the edited value or throws if it is not valid JSON. */
export function editor(label, value, given) {
  const [node, schema] = [h(".stack.editor"), resolveSchema(given, given)];
  let current;
  function draw(shown, asJson) {
    const fields = Object.keys(isObject(shown) ? shown : {}).length + Object.keys(schema.properties ?? {}).length;
    const hasFields = fields > 0 && fields < 80 && (shown === undefined || isObject(shown));
    const switchButton =
      hasFields &&
      button("code", asJson ? "Edit by field" : "Edit as JSON", () => draw(current.read(), !asJson), "link");
    current = hasFields && !asJson ? fieldControls(shown, schema, given) : valueControl(label, shown, schema, false);
    fill(node, hasFields && !asJson ? current.node : field(label, current.node), switchButton);
  }
  draw(value, false);
  return { node, read: () => current.read() };
}
