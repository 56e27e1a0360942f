// The dialog that checks a run's record.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number, words } from "../lib/format.js";
import { latest } from "../lib/live.js";
import { copyButton, field } from "../parts/controls.js";
import { dialog } from "../parts/dialog.js";
import { facts, notice, section, sentence } from "../parts/labels.js";
import { failure, loading } from "../parts/states.js";

const listed = (title, texts) =>
  texts.length > 0 &&
  section(
    title,
    h(
      "ul.points",
      texts.map((text) => h("li", sentence(text))),
    ),
  );

function report(found) {
  return [
    found.ok
      ? notice("succeeded", "shield", h("strong", "The record is intact."))
      : notice(
          "failed",
          "warning",
          h("strong", `The record does not hold: ${counted(found.problems.length, "problem")}.`),
        ),
    facts({
      Tasks: number(found.tasks),
      Events: number(found.events),
      Snapshots: number(found.snapshots),
      Witnesses: found.witnesses.map(words).join(", ") || "None",
    }),
    listed(
      "Problems",
      found.problems.map(({ message }) => message),
    ),
    listed("Not covered", found.uncovered),
    found.seal &&
      section(
        "Seal",
        h(
          ".row",
          h("code.grow.seal", found.seal),
          copyButton(() => found.seal),
        ),
      ),
  ];
}

export function verify(view) {
  const [result, seal] = [h(".stack", { "aria-live": "polite" }), h("input.mono", { spellcheck: "false" })];
  const check = latest(
    () => (fill(result, loading()), get(`${view.path}/verify`, { seal: seal.value.trim() })),
    (found) => fill(result, report(found)),
    (error) => fill(result, failure(error)),
  );
  const onsubmit = (event) => (event.preventDefault(), check());
  const against = h(
    "form.row.inline",
    { onsubmit },
    field("A seal that you kept elsewhere", seal),
    h("button.button", "Check"),
  );
  dialog("Verify the record", h(".stack", result, against));
  check();
}
