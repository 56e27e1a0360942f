// The controls for one text, number, date or choice.
//
// Each takes a slot, as `controls.js` describes it, and gives `{ node, read }`. `read` gives undefined for nothing, and
// the very value that it was given if the control is untouched.

import { fill, h } from "../lib/dom.js";
import { asText, oneLine } from "../lib/format.js";
import { select } from "../parts/controls.js";
import { readNumber } from "./numbers.js";

/** An error about one control, which the form then focuses. */
export const fieldError = (control, message) => Object.assign(new Error(message), { control });

const placeholderOf = ({ fallback }) => (fallback == null || fallback === "" ? null : oneLine(fallback));

/** A text, which may have several lines. */
export function textControl(slot) {
  const node = h("textarea", { "aria-label": slot.name, rows: 1, placeholder: placeholderOf(slot) });
  node.value = slot.value ?? "";
  const initial = node.value;
  const read = () => (node.value === initial ? slot.value : node.value || (slot.nullable ? undefined : ""));
  return { node, read };
}

/** A number. Where it is not read just as it was typed, a line below says how. */
export function numberControl(slot) {
  const initial = slot.value == null ? "" : JSON.stringify(slot.value);
  const echo = h("small.muted", { role: "status" });
  const box = h("input", { "aria-label": slot.name, value: initial, placeholder: placeholderOf(slot), oninput });
  if (slot.schema.minimum >= 0) box.inputMode = "decimal"; // a phone's keypad for that has no minus sign
  function read() {
    if (box.value === initial) return slot.value;
    try {
      return box.value.trim() ? readNumber(box.value, slot.schema) : undefined;
    } catch (error) {
      throw fieldError(box, `${slot.name} ${error.message}.`);
    }
  }
  function oninput() {
    try {
      fill(echo, /\d[^\d.]+\d|\..*\./.test(box.value) && `Read as ${JSON.stringify(read())}`);
    } catch {
      fill(echo); // it may be half typed, and the form objects when it is sent
    }
  }
  return { node: h(".amount", box, echo), read };
}

/** One of a list of values, or yes or no. */
export function choiceControl(slot) {
  const { value, schema, required, nullable } = slot;
  const choices = [...new Set([...(value == null ? [] : [value]), ...(schema.enum ?? [true, false])])];
  const word = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : asText(choice));
  const blank =
    slot.fallback == null ? (required && !nullable ? "Choose…" : "Not given") : `Default: ${word(slot.fallback)}`;
  const all = value == null ? [undefined, ...choices] : required && !nullable ? choices : [...choices, undefined];
  const options = all.map((choice) => (choice === undefined ? ["", blank] : [asText(choice), word(choice)]));
  const node = select({ "aria-label": slot.name }, options);
  return { node, read: () => (node.selectedIndex ? all[node.selectedIndex] : value) };
}

function localTime(time) {
  const moment = new Date(time);
  return Number.isNaN(+moment) ? "" : new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** A date, or a date and a time in the reader's zone. A value that is neither stays a text. */
export function dateControl(slot) {
  const hasTime = slot.schema.format === "date-time";
  const node = h("input", { "aria-label": slot.name, type: hasTime ? "datetime-local" : "date" });
  node.value = slot.value && hasTime ? localTime(slot.value) : (slot.value ?? "");
  if (slot.value && !node.value) return textControl(slot);
  if (slot.value && hasTime) node.step = "any";
  const initial = node.value;
  function read() {
    if (node.validity.badInput) throw fieldError(node, `${slot.name} is not a whole date.`);
    if (node.value === initial) return slot.value;
    return (hasTime && node.value ? new Date(node.value).toISOString() : node.value) || undefined;
  }
  return { node, read };
}
