// Edits a JSON value: field by field where it is an object, guided by its schema if it has one.

import { parse } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isObject } from "../lib/format.js";
import { button, field, select } from "./controls.js";

function resolve(schema, top) {
  const target = schema?.$ref
    ?.split("/")
    .slice(1)
    .reduce((part, name) => part?.[name], top);
  const others = schema?.anyOf?.filter((one) => one.type !== "null");
  return { ...(target ?? (others?.length === 1 ? resolve(others[0], top) : {})), ...schema };
}

/** A control, and a function that reads it. An untouched control gives back the very value that it was given. */
function control(name, value, schema, required) {
  const choices = schema.enum ?? ((schema.type ?? typeof value) === "boolean" ? [true, false] : null);
  const isText = value == null ? schema.type === "string" : typeof value === "string";
  const spelled = (one) => (one === undefined ? "" : isText ? (one ?? "") : JSON.stringify(one, null, 2));
  const offered = choices && [...new Set([value, ...choices])];
  const hint =
    schema.default === undefined ? schema.type && !isText && `${schema.type}, as JSON` : spelled(schema.default);
  const node = offered
    ? select(
        { required },
        offered.map((one) => [spelled(one), spelled(one)]),
        spelled(value),
      )
    : h(`textarea.${isText ? "" : "mono"}`, { required, placeholder: hint || null, spellcheck: String(isText) });
  node.value = spelled(value);
  const untouched = node.value;
  function read() {
    if (node.value === untouched) return value;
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

function byField(value, schema, top) {
  const names = [...new Set([...Object.keys(value ?? {}), ...Object.keys(schema.properties ?? {})])];
  const controls = names.map((name) => {
    const own = resolve(schema.properties?.[name], top);
    const given = value && Object.hasOwn(value, name) ? value[name] : undefined;
    const required = given === undefined && Boolean(schema.required?.includes(name));
    return { name, hint: own.description, ...control(name, given, own, required) };
  });
  return {
    node: controls.map(({ name, node, hint }) => field(name, node, hint)),
    read: () => Object.fromEntries(controls.map(({ name, read }) => [name, read()])),
  };
}

export function editor(label, value, given) {
  const [node, schema] = [h(".stack.editor"), resolve(given, given)];
  let current;
  function draw(shown, whole) {
    const fields = Object.keys(isObject(shown) ? shown : {}).length + Object.keys(schema.properties ?? {}).length;
    const splits = fields > 0 && fields < 80 && (shown === undefined || isObject(shown));
    const swap =
      splits && button("code", whole ? "Edit by field" : "Edit as JSON", () => draw(current.read(), !whole), "link");
    current = splits && !whole ? byField(shown, schema, given) : control(label, shown, schema, false);
    fill(node, splits && !whole ? current.node : field(label, current.node), swap);
  }
  draw(value, false);
  return { node, read: () => current.read() };
}
