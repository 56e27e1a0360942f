// Edits a value in a form that is built from its schema, or else from what it holds. JSON is there for those who want it.

import { controlFor } from "../forms/controls.js";
import { focusWithin } from "../forms/lists.js";
import { fieldError } from "../forms/scalars.js";
import { parse } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { isObject, sameValue } from "../lib/format.js";
import { button, field } from "./controls.js";

/** An object with more fields is edited as JSON. */
const MAX_FIELDS = 300;

/** Refuses a number like `1e999`, which would be sent as null. */
function parseFinite(text) {
  JSON.parse(text, (_, value) => {
    if (value === Infinity || value === -Infinity) throw new RangeError();
  });
  return parse(text);
}

function jsonControl(label, value) {
  const box = h("textarea.mono", { spellcheck: "false" }, value === undefined ? "" : JSON.stringify(value, null, 2));
  function read() {
    try {
      return box.value.trim() ? parseFinite(box.value) : undefined;
    } catch (error) {
      if (error instanceof RangeError) throw fieldError(box, `${label} has a number that is too large.`);
      const line = /line \d+/.exec(error.message)?.[0];
      throw fieldError(
        box,
        `${label} is not JSON${line ? ` from ${line} on` : ""}. Check its quotes, commas and brackets.`,
      );
    }
  }
  return { node: field(label, box), read };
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
 * Returns the editor's `node` and three functions. `read` gives the edited value, which is undefined if nothing is filled
 * in, or throws an error that names the field. `changed` says whether it differs from the given value. `rebase` replaces
 * the given value and keeps the changes, as when masked text is revealed. With `uploads`, fields take files.
 */
export function editor(label, value, schema, uploads) {
  // Enter in one of many fields must not send them all.
  const onkeydown = (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault();
  const node = h(".stack.editor", { onkeydown });
  const form = {
    schema,
    uploads,
    /** While this is off, what is missing is no error. */
    strict: true,
    leniently(read) {
      const was = form.strict;
      form.strict = false;
      try {
        return read();
      } finally {
        form.strict = was;
      }
    },
    onChange: () => node.dispatchEvent(new Event("input", { bubbles: true })),
  };
  let [original, current] = [value, null];
  function draw(shown, wantsJson) {
    const isTooWide = isObject(shown) && Object.keys(shown).length > MAX_FIELDS;
    const asJson = wantsJson || isTooWide;
    const hasFields = isObject(shown) || (shown === undefined && Boolean(schema?.properties || schema?.$ref));
    const slot = { name: label, label: !hasFields && label, value: shown, isTop: true, form };
    current = { ...(asJson ? jsonControl(label, shown) : controlFor(slot, schema)), asJson };
    function toggle() {
      try {
        draw(form.leniently(current.read), !asJson);
        focusWithin(node);
      } catch (error) {
        fill(problem, error.message);
      }
    }
    const problem = h("p.form-error", { "aria-live": "polite" });
    const switchButton = !isTooWide && button("code", asJson ? "Edit in a form" : "Edit as JSON", toggle, "link");
    fill(node, current.node, switchButton, problem);
  }
  function rebase(newValue) {
    if (sameValue(newValue, original)) return;
    try {
      draw(rebased(form.leniently(current.read), original, newValue), current.asJson);
    } catch {
      // What is half typed stays as it is.
    }
    original = newValue;
  }
  draw(value, false);
  return { node, read: () => current.read(), changed: () => !sameValue(current.read(), original), rebase };
}
