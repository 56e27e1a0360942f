// One review: what is proposed and why, and the means to decide it.

import { hasRole, post, runPath, withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { asText, percent } from "../lib/format.js";
import { currentUrlWith } from "../lib/router.js";
import { button, field } from "../parts/controls.js";
import { form } from "../parts/dialog.js";
import { editor } from "../parts/editor.js";
import { icon } from "../parts/icons.js";
import { facts, notice, relativeTime, section, withInlineCode } from "../parts/labels.js";
import { longText, valueView } from "../parts/value.js";
import { DECISIONS, outcomeOf } from "./outcome.js";

/** The label of each kind of review. */
export const KINDS = { output: "Output", tool: "Tool call", unknown_effect: "Unknown effect" };

const reasonField = (label, required) => field(label, h("textarea", { name: "reason", required }));

/** The form that a choice opens, or null if the choice takes effect at once. */
function formFor(choice, review) {
  const { kind, proposal, edit_schema } = review;
  if (choice === "revise") return { content: reasonField("What should it change?", true) };
  if (choice === "reject") return { content: reasonField("Reason (optional)"), variant: "danger" };
  if (choice === "retry")
    return {
      content: [
        h("p.muted", "If the first call did take effect, it will have happened twice."),
        reasonField("Note (optional)"),
      ],
    };
  if (choice === "approve") return null;
  const edit =
    choice === "edit"
      ? editor(kind === "tool" ? "Arguments" : "Output", proposal, edit_schema)
      : editor("What the call returned (optional)");
  const output = () => (choice === "edit" && asText(edit.read()) === asText(proposal) ? undefined : edit.read());
  return {
    content: [edit.node, reasonField("Note (optional)")],
    output,
    verb: choice === "edit" ? "Approve with this edit" : undefined,
  };
}

function controls(review, onDecided) {
  const node = h("footer");
  let sent = false;
  async function decide(decision, values) {
    if (sent) return;
    sent = true;
    try {
      await onDecided(await post(`/reviews/${review.review_id}/decision`, { decision, ...values }));
    } finally {
      sent = false;
    }
  }
  function choose(choice) {
    const [spec, decision] = [formFor(choice, review), choice === "edit" ? "approve" : choice];
    if (!spec) return decide(decision);
    const submit = (values) => decide(decision, { ...values, output: spec.output?.() });
    fill(
      node,
      form({
        ...spec,
        verb: spec.verb ?? DECISIONS[decision].verb,
        submit,
        cancel: () => showChoices().firstChild.querySelector(`[data-choice=${choice}]`).focus(),
      }),
    );
    node.querySelector("textarea, select").focus();
  }
  function choiceButton(choice, index) {
    const { verb, iconName, key } = DECISIONS[choice] ?? { verb: "Edit", iconName: "edit", key: "e" };
    const element = button(
      iconName,
      [verb, h("kbd", { "aria-hidden": true }, key.toUpperCase())],
      () => choose(choice),
      index ? "" : "primary",
    );
    element.dataset.choice = choice;
    return Object.assign(element, { ariaKeyShortcuts: key });
  }
  const choices = review.decisions.flatMap((one) => (one === "approve" ? [one, "edit"] : [one]));
  const showChoices = () => fill(node, h(".row.wrap", choices.map(choiceButton)));
  return showChoices();
}

const confidence = (share) => h("span.tally", h("meter", { value: share, "aria-hidden": true }), percent(share));

/** Draws a review. `reveal` unmasks its text, and is null if that has been done. */
export function reviewCard(review, onDecided, reveal) {
  const { kind, tool, run_id, task_key, decision, deadline_at, otherwise } = review;
  const closed = () =>
    notice(
      ["approve", "happened"].includes(decision) ? "succeeded" : "pending",
      "person",
      h("strong", outcomeOf(review)),
      " ",
      relativeTime(review.decided_at),
      review.reason && longText(review.reason),
    );
  return h(
    "article.card.pane.review",
    { "aria-label": "Review" },
    h(
      "header.row",
      h(
        "a.button.quiet.square.narrow-only",
        { href: currentUrlWith({ review: null }), "aria-label": "Back to the list" },
        icon("left"),
      ),
      h("h2.grow", withInlineCode(review.question || KINDS[kind])),
      reveal && hasRole("operator") && button("eye", "Reveal", reveal, "quiet"),
    ),
    facts({
      Task: h("a", { href: withQuery(runPath(run_id), { task: task_key }) }, task_key),
      Run: h("a", { href: runPath(run_id) }, run_id),
      Confidence: review.confidence != null && confidence(review.confidence),
      Opened: relativeTime(review.opened_at),
      Deadline:
        !decision && (deadline_at ? [relativeTime(deadline_at), h("span.muted", `, then ${otherwise}`)] : "None"),
    }),
    h(
      ".scroll.stack",
      { tabindex: 0 },
      asText(review.input) !== asText(review.proposal) && section("Input", h(".box", valueView(review.input))),
      section(tool ? ["Call of ", h("code", tool)] : "Proposed output", h(".box.proposal", valueView(review.proposal))),
      review.reasoning && section("Reasoning", h(".reasoning", longText(review.reasoning))),
    ),
    decision
      ? h("footer", closed())
      : hasRole("reviewer")
        ? controls(review, onDecided)
        : h("footer.muted", "Deciding needs the reviewer role."),
  );
}
