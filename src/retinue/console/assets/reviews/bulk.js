// The dialog that approves several reviews at once.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { oneLine, percent, pluralize, sameValue } from "../lib/format.js";
import { changesView } from "../parts/changes.js";
import { field } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { toast } from "../parts/states.js";
import { valueView } from "../parts/value.js";
import { hasDraft } from "./card.js";
import { mayRepeat } from "./earlier.js";

/** Those of the reviews that can be approved together. A call that may be a repeat needs a look of its own. */
export const approvable = (reviews) =>
  reviews.filter(
    (one) => !one.decision && one.decisions.includes("approve") && !mayRepeat(one) && !hasDraft(one.review_id),
  );

function row(review, onchange) {
  const { task_key, run_id, tool, confidence, input, proposal, changes } = review;
  const box = h("input", { type: "checkbox", onchange });
  const details = [run_id, tool && `call of ${tool}`, confidence != null && `${percent(confidence)} sure`];
  const node = h(
    "li.box.stack",
    h("label.check", box, h("span", h("b", task_key), " ", h("span.muted.small", details.filter(Boolean).join(" · ")))),
    valueView(proposal),
    changes && changesView(changes),
    input != null &&
      !sameValue(input, proposal) &&
      h("details.fold", h("summary", "Input", h("span.preview", oneLine(input))), valueView(input)),
  );
  return { review, box, node };
}

/** Lists the reviews with what each proposes, and approves those that are ticked. Then it calls `onDone`. */
export function approveSeveral(reviews, onDone) {
  let rows = reviews.map((review) => row(review, count));
  const all = h("input", { type: "checkbox", onchange: tickAll });
  const ticked = () => rows.filter(({ box }) => box.checked);
  function tickAll() {
    for (const { box } of rows) box.checked = all.checked;
    count();
  }
  function count() {
    all.checked = ticked().length === rows.length;
    form.querySelector("[type=submit]").textContent = `Approve ${pluralize(ticked().length, "review")}`;
  }
  async function submit({ reason }) {
    const [chosen, problems] = [ticked(), []];
    if (!chosen.length) throw new Error("Tick the reviews to approve.");
    for (const one of chosen) {
      try {
        await post(`/reviews/${one.review.review_id}/decision`, { decision: "approve", reason });
      } catch (error) {
        problems.push(`${one.review.task_key}: ${error.message}`);
        if (error.status !== 409) continue; // it is still open, and can be tried again
      }
      one.node.remove();
      rows = rows.filter((other) => other !== one);
    }
    count();
    await onDone();
    const approved = `Approved ${pluralize(chosen.length - problems.length, "review")}.`;
    if (problems.length) throw new Error(`${approved} Not approved:\n${problems.join("\n")}`);
    toast("check", approved);
  }
  const form = formDialog("Approve several reviews", {
    content: [
      h("label.check", all, `All ${reviews.length} below`),
      h(
        "ul.stack",
        rows.map(({ node }) => node),
      ),
      field("Note (optional)", h("input", { name: "reason" })),
    ],
    verb: "Approve",
    submit,
  });
}
