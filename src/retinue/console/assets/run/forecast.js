// What a rerun would do with each task, and why.

import { h } from "../lib/dom.js";
import { pluralize } from "../lib/format.js";

const KEYS_SHOWN = 8;

const named = (keys) => keys.slice(0, KEYS_SHOWN).join(", ") + (keys.length > KEYS_SHOWN ? ", …" : "");

/** The nodes that show the answer to a dry run. Tasks with the same reason share a line. `open` unfolds them. */
export function forecastParts({ reused, replaced, to_run, undecided, reasons, unseen }, open) {
  const lines = (verb, keys) =>
    [...Map.groupBy(keys, (key) => reasons[key])].map(([reason, alike]) =>
      h("p", h("strong", `${verb} ${named(alike)}`), `: ${reason}.`),
    );
  return [
    h("p", `As it stands, that reuses ${pluralize(reused.length, "task")} and runs ${named(to_run) || "none"}.`),
    h(
      "details.fold",
      { open },
      h("summary", "Why"),
      h(
        ".stack",
        lines("Runs", to_run),
        lines("Reuses", reused),
        lines("Replaces", replaced),
        lines("May run", undecided),
        unseen.map((line) => h("p.muted", `It cannot see ${line}`)),
      ),
    ),
  ];
}
