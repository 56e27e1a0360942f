// Tells those who cannot reveal masked text whom to ask.

import { get, hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { looksMasked } from "./comparison.js";

const NAMES_SHOWN = 5;

/** A line for below a value that has masked text in it. Null if it has none, or the user can reveal it. */
export function maskedHint(value) {
  if (hasRole("operator") || !looksMasked(value)) return null;
  const node = h(
    "p.muted.small.masked",
    "Text in square brackets, like [email], is masked. An operator can reveal it.",
  );
  get("/operators").then(
    (names) =>
      names.length &&
      node.append(` Ask ${new Intl.ListFormat("en", { type: "disjunction" }).format(names.slice(0, NAMES_SHOWN))}.`),
    () => {}, // the line holds without the names
  );
  return node;
}
