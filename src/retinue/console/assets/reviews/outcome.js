// How a review was decided, and with which values.

import { h } from "../lib/dom.js";
import { sideBySide } from "../parts/comparison.js";
import { notice, relativeTime, section } from "../parts/labels.js";
import { longText, valueView } from "../parts/value.js";
import { mayRepeat } from "./earlier.js";

const OUTCOMES = {
  approve: "Approved",
  revise: "Sent back",
  reject: "Rejected",
  happened: "Confirmed as done",
  answer: "Answered",
  retry: "Sent for another call",
};

const isEdited = ({ decision, output }) => decision === "approve" && output != null;

/** A sentence that says how a review was decided, and by whom. */
export function outcomeOf(review) {
  const { decision, by, channel } = review;
  if (!decision) return review.kind === "question" ? "Waiting for an answer." : "Waiting for a review.";
  if (!OUTCOMES[decision]) return "Withdrawn, because its task ended.";
  const isSameAct = decision === "happened" && mayRepeat(review);
  const outcome = isEdited(review) ? "Edited and approved" : isSameAct ? "Confirmed as a repeat" : OUTCOMES[decision];
  const when = review.reused_from ? ", when an earlier run asked the same" : "";
  return `${outcome} ${by ? `by ${by}` : `(${channel ?? "no name on record"})`}${when}.`;
}

/** The outcome of a closed review, with its time and reason. */
export function outcomeNotice(review, ...more) {
  const node = notice(
    ["approve", "happened", "answer"].includes(review.decision) ? "succeeded" : "pending",
    "person",
    h("strong", outcomeOf(review)),
    " ",
    relativeTime(review.decided_at),
    review.reason && longText(review.reason),
    more,
  );
  return Object.assign(node, { role: "status" });
}

/** The proposal beside the edit that was approved in its place. Null if there was no edit. */
export const editView = (review) =>
  isEdited(review) ? sideBySide(["Proposed", review.proposal], ["Approved", review.output]) : null;

const GIVEN = { happened: "Result, as the reviewer gave it", answer: "Answer" };

/** The result that the reviewer gave for a call, or their answer to a question, if they gave one. */
export const givenResult = ({ decision, output }) =>
  GIVEN[decision] && output != null && section(GIVEN[decision], h(".box", valueView(output)));
