// Numbers as people type them.

import { parse } from "../lib/api.js";

const PLAIN = /^\d*\.?\d*(e[-+]?\d+)?$/i;
const DECIMAL_COMMA = /^(\d*|\d{1,3}(\.\d{3})+),\d+$/;
const GROUPED_BY_COMMAS = /^[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?$/;
const GROUPED_BY_STOPS = /^[1-9]\d{0,2}(\.\d{3}){2,}$/;
const AMBIGUOUS = /^[1-9]\d{0,2},\d{3}$/;

function plainDigits(digits, isInteger) {
  if (PLAIN.test(digits)) return digits;
  if (AMBIGUOUS.test(digits) && !isInteger) {
    throw new Error(`could be ${digits.replace(",", "")} or ${digits.replace(",", ".")}. Write one of those`);
  }
  if (GROUPED_BY_COMMAS.test(digits)) return digits.replaceAll(",", "");
  if (DECIMAL_COMMA.test(digits) || GROUPED_BY_STOPS.test(digits)) return digits.replaceAll(".", "").replace(",", ".");
  return "";
}

/** Reads `12.50`, `12,50`, `1,234.50` or `1 234,50`. An error's message goes on from the name of the field. */
export function readNumber(text, { type, minimum, maximum }) {
  const typed = text.normalize("NFKC").replace("−", "-").trim();
  const digits = plainDigits(typed.replace(/^[-+]|(?<=\d)[ '’](?=\d{3}(?!\d))/g, ""), type === "integer");
  const amount = digits ? Number(digits) * (typed[0] === "-" ? -1 : 1) : Number.NaN;
  if (Number.isNaN(amount)) throw new Error("must be a number with no unit, like 12.50");
  if (!Number.isFinite(amount)) throw new Error("is too large");
  if (type === "integer" && !Number.isInteger(amount)) throw new Error("must be a whole number");
  if (amount < minimum) throw new Error(`must be at least ${minimum}`);
  if (amount > maximum) throw new Error(`must be at most ${maximum}`);
  return /^[1-9]\d{15,}$/.test(digits) ? parse((amount < 0 ? "-" : "") + digits) : amount;
}
