// What a review asks: its question, where it comes from, and what is proposed.

import { hasRole, runPath, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { percent, sameValue } from "../lib/format.js";
import { currentUrlWith } from "../lib/router.js";
import { changesView } from "../parts/changes.js";
import { button } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { facts, relativeTime, section, withInlineCode } from "../parts/labels.js";
import { maskedHint } from "../parts/masked.js";
import { longText, valueView } from "../parts/value.js";
import { earlierCalls, mayRepeat } from "./earlier.js";
import { editView, givenResult } from "./outcome.js";

const KINDS = { output: "Output", tool: "Tool call", unknown_effect: "Unknown effect", question: "Question" };

/** A label for what the review is about. */
export const kindOf = (review) => (mayRepeat(review) ? "Possible repeat" : KINDS[review.kind]);

const confidence = (share) => h("span.tally", h("meter", { value: share, "aria-hidden": true }), percent(share));

const header = ({ question, kind }, reveal) =>
  h(
    "header.row",
    h(
      "a.button.quiet.square.narrow-only",
      { href: currentUrlWith({ review: null }), "aria-label": "Back to the list" },
      icon("left"),
    ),
    h("h2.grow", kind === "question" ? "An agent asks" : withInlineCode(question || KINDS[kind])),
    reveal && hasRole("operator") && button("eye", "Reveal", reveal, "quiet"),
  );

function origin(review) {
  const { run_id, task_key, decision, deadline_at } = review;
  const otherwise = review.kind === "question" ? "it goes on without" : review.otherwise;
  return facts({
    Task: h("a", { href: withQuery(runPath(run_id), { task: task_key }) }, task_key),
    Run: h("a", { href: runPath(run_id) }, run_id),
    Round: review.rounds.length > 0 && String(review.rounds.length + 1),
    "Calls so far": review.tries > 1 && String(review.tries),
    Confidence: review.confidence != null && confidence(review.confidence),
    Opened: relativeTime(review.opened_at),
    Deadline: !decision && (deadline_at ? [relativeTime(deadline_at), h("span.muted", `, then ${otherwise}`)] : "None"),
  });
}

const questionBody = (review) =>
  h(
    ".scroll.stack",
    { tabindex: 0 },
    section("Question", h(".box.proposal", longText(review.question))),
    givenResult(review),
    review.reasoning && section("Why it asks", h(".reasoning", longText(review.reasoning))),
    section("What it is working on", h(".box", valueView(review.input))),
    maskedHint([review.question, review.input]),
  );

/** What reviewers have sent back before, the latest first. */
const earlierRounds = ({ rounds }) =>
  rounds
    .toReversed()
    .map(({ proposal, feedback, by, decided_at }, index) =>
      section(
        `Round ${rounds.length - index}`,
        h(
          ".box.stack.round",
          h("p", h("strong", `Sent back${by ? ` by ${by}` : ""}`), " ", relativeTime(decided_at)),
          longText(feedback ?? ""),
          h("details.fold", { open: !index }, h("summary", "The answer that was sent back"), valueView(proposal)),
        ),
      ),
    );

function body(review) {
  if (review.kind === "question") return questionBody(review);
  const { tool, input, proposal, reasoning, earlier } = review;
  const edit = editView(review);
  const title = tool ? ["Call of ", h("code", tool)] : edit ? "Output" : "Proposed output";
  const given = input != null && !sameValue(input, proposal) && section("Input", h(".box", valueView(input)));
  const isCompared = !edit && earlier[0]?.arguments != null; // then the first comparison shows all of it
  const proposed = [
    !isCompared && section(title, h(".box.proposal", edit ?? valueView(proposal))),
    givenResult(review),
    review.changes && section("Changes to files", changesView(review.changes)),
  ];
  return h(
    ".scroll.stack",
    { tabindex: 0 },
    // A long input must not push the earlier calls out of sight.
    earlier.length
      ? [proposed, earlierCalls(review), given]
      : review.rounds.length
        ? [proposed, earlierRounds(review), given]
        : [given, proposed],
    reasoning && section("Reasoning", h(".reasoning", longText(reasoning))),
    maskedHint([input, proposal]),
  );
}

/** All of a review's card but its footer, as entries for `patch`. */
export const subject = (review, reveal) => [
  ["header", [review.question, Boolean(reveal), currentUrlWith({ review: null })], () => header(review, reveal)],
  ["origin", review, origin],
  ["body", review, body],
];
