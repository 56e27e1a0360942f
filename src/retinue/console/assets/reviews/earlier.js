// The earlier calls of a `once` tool that a call repeats, or may repeat.

import { runPath, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pluralize, sameValue } from "../lib/format.js";
import { looksMasked, sideBySide } from "../parts/comparison.js";
import { notice, relativeTime, section } from "../parts/labels.js";
import { valueView } from "../parts/value.js";

const NO_RESULT = {
  unknown: "It was started, and nobody knows whether it took effect.",
  erased: "Its arguments and result are not on record here: its run was archived, forgotten or not imported.",
};

/** Whether the review asks if a call that is yet to be made repeats an earlier one. */
export const mayRepeat = ({ kind, earlier }) => kind === "tool" && earlier.length > 0;

/** Which task made the call, and when. An archived run has no page to link to. */
export function callOrigin({ run_id, task_key, state, at }) {
  const place = ["task ", h("b", task_key), " of run ", h("b", run_id)];
  const href = withQuery(runPath(run_id), { task: task_key });
  return [state === "erased" ? place : h("a", { href }, place), ", ", relativeTime(at)];
}

/** What the call returned, or why that is not known. */
export const earlierResult = ({ state, result }) =>
  state === "done" ? h("", h("h4", "It returned"), valueView(result)) : h("p", NO_RESULT[state]);

const compared = (earlier, given) => sideBySide(["Earlier call", earlier.arguments], ["This call", given]);

/** Each call that a review lists, beside the one that it asks about. */
export function earlierCalls({ earlier, earlier_count, proposal }) {
  const title = (index) => (earlier_count > 1 ? `Earlier call ${index + 1} of ${earlier_count}` : "Earlier call");
  const one = (call, index) =>
    section(
      title(index),
      h(
        ".box.stack.earlier",
        h("p", "By ", callOrigin(call)),
        call.arguments != null && compared(call, proposal),
        earlierResult(call),
      ),
    );
  const unlisted = earlier_count - earlier.length;
  return [earlier.map(one), unlisted > 0 && h("p.muted", `Not shown: ${pluralize(unlisted, "more call")}.`)];
}

/** Says that a call did not run, and whose result it was given. */
export function replayNotice({ replayed, arguments: given }) {
  const mayDiffer = !sameValue(replayed.arguments, given) || looksMasked(given);
  return notice(
    "pending",
    "again",
    h("p", h("strong", "Replayed."), " The tool did not run. This call repeats one by ", callOrigin(replayed)),
    replayed.arguments != null && mayDiffer && compared(replayed, given),
  );
}
