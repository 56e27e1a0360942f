// A review's decisions, in words.

/** For each decision: its button's label and icon, its keyboard shortcut, and the words for it once it is made. */
export const DECISIONS = {
  approve: { verb: "Approve", done: "Approved", iconName: "check", key: "a" },
  revise: { verb: "Send back", done: "Sent back", iconName: "back", key: "s" },
  reject: { verb: "Reject", done: "Rejected", iconName: "close", key: "r" },
  happened: { verb: "It happened", done: "Confirmed as done", iconName: "check", key: "h" },
  retry: { verb: "Call it again", done: "Sent for another call", iconName: "again", key: "c" },
};

/** A sentence that says how a review was decided, and by whom. */
export function outcomeOf({ decision, by, channel }) {
  if (!decision) return "Waiting for a review.";
  if (!DECISIONS[decision]) return "Withdrawn, because its task ended.";
  return `${DECISIONS[decision].done} ${by ? `by ${by}` : `(${channel ?? "no name on record"})`}.`;
}
