// Reads a JSON Schema, as far as that decides which control a value gets. The server enforces all of it.

import { isObject } from "../lib/format.js";

const MAX_DEPTH = 8;
const ANY_TYPE = ["string", "number", "boolean", "array", "object", "null"];

/** The JSON type of a value. */
export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return JSON.isRawJSON?.(value) ? "number" : typeof value;
}

/** The schema with its `$ref` followed and its `allOf` merged in. */
function flattened(schema, root, depth) {
  if (!isObject(schema) || depth > MAX_DEPTH) return {};
  const { $ref, allOf = [], ...own } = schema;
  const target = $ref
    ?.split("/")
    .slice(1)
    .reduce((part, name) => part?.[name], root);
  const parts = [...[target, ...allOf].map((part) => flattened(part, root, depth + 1)), own];
  const merged = Object.assign({}, ...parts);
  if (merged.properties) merged.properties = Object.assign({}, ...parts.map((part) => part.properties));
  if (merged.required) merged.required = parts.flatMap((part) => part.required ?? []);
  return merged;
}

function impliedType({ properties, required, items }) {
  return properties || required ? "object" : items ? "array" : undefined;
}

function expand(schema, root, depth) {
  const { anyOf, oneOf, ...own } = flattened(schema, root, depth);
  const branches = !own.properties && (anyOf ?? oneOf);
  if (branches) return branches.flatMap((one) => expand(one, root, depth + 1).map((inner) => ({ ...own, ...inner })));
  if ("const" in own) return [{ ...own, enum: [own.const] }];
  return own.enum ? [own] : [own.type ?? impliedType(own)].flat().map((type) => ({ ...own, type }));
}

/**
 * What a value may be: its `variants`, each a schema with one `type` or an `enum`, whether it is `nullable`, and whether
 * the schema leaves it `untyped`. `description` and `default` are the schema's own.
 */
export function shapeOf(schema, root) {
  const all = expand(schema, root, 0);
  const { description, default: fallback } = flattened(schema, root, 0);
  const untyped = all.some((one) => !one.type && !one.enum);
  const choices = all.flatMap((one) => one.enum ?? []);
  const listed = choices.filter((choice) => choice !== null);
  const variants = untyped
    ? ANY_TYPE.map((type) => ({ type }))
    : [...(listed.length ? [{ enum: listed }] : []), ...all.filter((one) => !one.enum && one.type !== "null")];
  const nullable = !untyped && (choices.includes(null) || all.some((one) => one.type === "null"));
  return { variants: variants.length ? variants : [{ type: "null" }], nullable, untyped, description, fallback };
}

/** Whether the value is of that variant, as far as its type and its fixed fields tell. */
export function fits(value, { enum: choices, type, properties = {} }) {
  if (choices) return choices.includes(value);
  const hasItsConstants = () =>
    Object.entries(properties).every(([name, one]) => one.const === undefined || one.const === value[name]);
  return typeOf(value) === (type === "integer" ? "number" : type) && (type !== "object" || hasItsConstants());
}

/** Whether the value stands for a file that came with a run's input. */
export const isFile = (value) => isObject(value) && typeof value.artifact === "string" && "sha256" in value;

/** Whether the schema asks for such a file. */
export const asksForFile = ({ properties = {}, required = [] }) =>
  "artifact" in properties || required.includes("artifact");
