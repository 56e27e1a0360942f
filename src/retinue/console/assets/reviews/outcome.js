// A review's decisions, in words.

/** `key` is its shortcut. */
export const DECISIONS = {
  approve: { verb: "Approve", done: "Approved", symbol: "check", key: "a" },
  revise: { verb: "Send back", done: "Sent back", symbol: "back", key: "s" },
  reject: { verb: "Reject", done: "Rejected", symbol: "close", key: "r" },
  happened: { verb: "It happened", done: "Confirmed as done", symbol: "check", key: "h" },
  retry: { verb: "Call it again", done: "Sent for another call", symbol: "again", key: "c" },
};

export function outcomeOf({ decision, by, channel }) {
  if (!decision) return "Waiting for a review.";
  if (!DECISIONS[decision]) return "Withdrawn, because its task ended.";
  return `${DECISIONS[decision].done} ${by ? `by ${by}` : `(${channel ?? "no name on record"})`}.`;
}
