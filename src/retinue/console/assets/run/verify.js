// The dialog that checks a run's record.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { humanize, number, pluralize } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { copyButton, field } from "../parts/controls.js";
import { dialog } from "../parts/dialog.js";
import { facts, notice, section, withInlineCode } from "../parts/labels.js";
import { errorState, loading } from "../parts/states.js";

const listSection = (title, texts) =>
  texts.length > 0 &&
  section(
    title,
    h(
      "ul.points",
      texts.map((text) => h("li", withInlineCode(text))),
    ),
  );

function report(outcome) {
  return [
    outcome.ok
      ? notice("succeeded", "shield", h("strong", "The record is intact."))
      : notice(
          "failed",
          "warning",
          h("strong", `The record does not hold: ${pluralize(outcome.problems.length, "problem")}.`),
        ),
    facts({
      Tasks: number(outcome.tasks),
      Events: number(outcome.events),
      Snapshots: number(outcome.snapshots),
      Witnesses: outcome.witnesses.map(humanize).join(", ") || "None",
    }),
    listSection(
      "Problems",
      outcome.problems.map(({ message }) => message),
    ),
    listSection("Not covered", outcome.uncovered),
    outcome.seal &&
      section(
        "Seal",
        h(
          ".row",
          h("code.grow.seal", outcome.seal),
          copyButton(() => outcome.seal),
        ),
      ),
  ];
}

/** Opens the dialog and starts the check. */
export function verify(view) {
  const [result, seal] = [h(".stack", { "aria-live": "polite" }), h("input.mono", { spellcheck: "false" })];
  const check = latestOnly(
    () => {
      fill(result, loading());
      return get(`${view.path}/verify`, { seal: seal.value.trim() });
    },
    (outcome) => fill(result, report(outcome)),
    (error) => fill(result, errorState(error, check)),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    check();
  };
  const sealForm = h(
    "form.row.inline",
    { onsubmit },
    field("A seal that you kept elsewhere", seal),
    h("button.button", "Check"),
  );
  dialog("Verify the record", h(".stack", result, sealForm));
  check();
}
