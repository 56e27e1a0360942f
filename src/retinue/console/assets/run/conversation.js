// What a subagent was given, thought, called and answered, in order.

import { withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, cachedShare, compact, dollars, elapsed, humanize, oneLine, pluralize } from "../lib/format.js";
import { changesView } from "../parts/changes.js";
import { icon } from "../parts/icons.js";
import { hasImage } from "../parts/image.js";
import { notice, section, statusPill } from "../parts/labels.js";
import { longText, valueView } from "../parts/value.js";
import { replayNotice } from "../reviews/earlier.js";
import { editView, givenResult, outcomeOf } from "../reviews/outcome.js";
import { undeliveredHints } from "./hints.js";
import { waitView } from "./messages.js";
import { traceable } from "./selection.js";

const KINDS = {
  model: ["model", "Model"],
  tool: ["tool", "Tool"],
  delegate: ["delegate", "Delegated to"],
  read: ["file", "Read"],
  write: ["file", "Wrote"],
  decision: ["decision", "Decided"],
  hint: ["person", "Hint from"],
  memory: ["back", "Remembered from run"],
  library: ["code", "Library"],
};
const ROLES = {
  user: "Prompt",
  tool: "Result of",
  retry: "Objection",
  assistant: "Answer",
  call: "Calls",
  thinking: "Thinking",
};
const FOLDED_ROLES = ["instructions", "system", "tool", "hint"];
/** The built-in tools whose arguments and results are code, or what a terminal would show. */
const CODE_TOOLS = ["bash", "edit", "multi_edit", "write", "grep"];
const MAX_UNFOLDED = 60;

const isEmpty = (value) => value == null || (typeof value === "object" && !Object.keys(value).length);
const labelledValue = (label, value) => !isEmpty(value) && h(".message", h("h4", label), valueView(value));

const isMemory = (call) => call.kind === "tool" && call.messages.length > 0;
/** Such a call has only a size and a digest to show. What the model got of the file is in the next one. */
const readsBinary = (call) => call.kind === "read" && call.result?.sha256;

const compaction = (call) => ["model", `Compacted ${pluralize(call.compacted_turns, "turn")} with`];
const reasoningView = (text) => text && h(".reasoning", h("h4", "Reasoning"), longText(text));

function message({ role, content, tool }) {
  const label = [ROLES[role] ?? humanize(role), tool && " ", tool && h("code", tool)];
  if (role === "thinking") return h(".reasoning", h("h4", label), valueView(content));
  if (!FOLDED_ROLES.includes(role) || hasImage(content))
    return h(".message", { "data-role": role }, h("h4", label), valueView(content));
  return h("details.message", h("summary", h("h4", label), h("span.preview", oneLine(content))), valueView(content));
}

function callBody(view, call) {
  if (call.kind === "hint") return longText(call.result ?? "");
  const child =
    call.child_key && h("a", { href: withQuery(view.path, { task: call.child_key }) }, `Open ${call.child_key}`);
  const hasMessages = call.messages.length > 0;
  return [
    call.replayed && replayNotice(call),
    hasMessages
      ? call.messages.map(message)
      : [
          reasoningView(call.reasoning),
          labelledValue("Arguments", call.arguments),
          traceable(labelledValue("Result", call.result)),
        ],
    call.changes && h(".message", h("h4", "Changes"), changesView(call.changes)),
    call.error && notice("failed", "warning", longText(call.error)),
    labelledValue("Standard error", call.stderr || null),
    child && h(".message", child),
  ];
}

function callView(view, call, unfolded) {
  const [iconName, verb] = call.compacted_turns
    ? compaction(call)
    : (KINDS[isMemory(call) ? "memory" : call.kind] ?? KINDS.library);
  const { input_tokens, output_tokens, total_tokens, usd } = call.usage;
  const figures = [
    total_tokens && `${compact(input_tokens)} in, ${compact(output_tokens)} out`,
    cachedShare(call.usage) && `${cachedShare(call.usage)} cached`,
    usd && dollars(usd),
    call.kind !== "hint" && (call.ended_at ? elapsed(call) : "no result yet"),
  ];
  const head = h(
    "summary",
    h("span.symbol", { "data-kind": call.error ? "error" : call.kind }, icon(iconName)),
    h(
      "span.grow.clip",
      h("span.muted", `${verb} `),
      h("b", isMemory(call) ? call.arguments.run_id : call.name || "a person"),
    ),
    call.replayed && h("span.tag.highlight", "Replayed"),
    call.changes && h("span.tag", pluralize(call.changes.files.length + call.changes.left_out, "file")),
    h("span.muted.small", figures.filter(Boolean).join(" · ")),
  );
  const unfold = () => node.children.length === 1 && node.append(h(".call-body", callBody(view, call)));
  const isCode = call.kind === "tool" && CODE_TOOLS.includes(call.name?.toLowerCase());
  const node = h(isCode ? "details.call.code" : "details.call", { open: unfolded, ontoggle: unfold }, head);
  if (unfolded) unfold();
  return node;
}

function reviewView(review) {
  const verb = review.kind === "question" ? "Answer it" : "Decide it";
  const link = h("a", { href: `/reviews/${review.review_id}` }, review.decision ? "See the review" : verb);
  return notice(
    "needs_review",
    "person",
    h("strong", outcomeOf(review)),
    " ",
    link,
    review.kind === "question" && longText(review.question),
    review.reason && longText(review.reason),
    editView(review),
    givenResult(review),
  );
}

function outcomeView({ status, output, error, reasoning, supplied_by }) {
  const answer =
    output != null &&
    section(supplied_by ? `Output, given by ${supplied_by}` : "Output", traceable(h(".box", valueView(output))));
  return h(".stack", reasoningView(reasoning), answer, error && notice(status, "warning", longText(error)));
}

/** The task's input, calls, reviews and outcome, with the element for text that is being written, as entries for `patch`. */
export function conversation(view, task, writing) {
  // Attachments are read before the model is asked, and are then in its prompt too.
  const counts = (call) => (task.input?.$attach ? call.kind === "model" : call.kind !== "hint" && !isMemory(call));
  const hasPrompt = task.calls.some((call) => call.kind === "model" && call.messages.length > 0);
  const inputIsInPrompt = hasPrompt && task.calls.find(counts)?.kind === "model" && task.kind !== "function";
  const entries = [
    task.reason && ["reason", task.reason, (text) => section("Why it was asked", longText(text))],
    !hasPrompt &&
      task.instructions && ["instructions", task.instructions, (content) => message({ role: "instructions", content })],
    !inputIsInPrompt && ["input", task.input, (value) => section("Input", traceable(h(".box", valueView(value))))],
  ];
  // The built-in `read` looks for an artifact before a file. That it found none is no failure.
  const calls = task.calls.filter(
    (call, index) => !(call.kind === "read" && call.error && task.calls[index + 1]?.name === "read"),
  );
  calls.forEach((call, index) => {
    if (call.attempt !== calls[index - 1]?.attempt && (task.attempts.length > 1 || !call.attempt)) {
      const { status } = task.attempts.find(({ number }) => number === call.attempt) ?? {};
      const label = call.attempt ? `Attempt ${call.attempt}` : "Taken over from earlier work";
      entries.push([`attempt ${index}`, status, () => h("h3.divider", label, status && statusPill(status))]);
    }
    const unfolded = index < MAX_UNFOLDED && !isMemory(call) && !readsBinary(call);
    entries.push([`call ${index}`, call, () => callView(view, call, unfolded)]);
  });
  const { status, output, reasoning, supplied_by, ended_at } = task;
  const error = task.error !== calls.at(-1)?.error && task.error;
  return [
    ...entries,
    ...task.reviews.map((review) => [review.review_id, review, reviewView]),
    ...task.waits.map((wait, index) => [
      `wait ${index}`,
      [wait, ago(wait.until ?? wait.since)],
      () => waitView(view, wait),
    ]),
    ["writing", null, () => writing],
    ...undeliveredHints(task),
    [
      "end",
      { status, output, error, reasoning, supplied_by },
      ended_at ? outcomeView : () => h("p.row.muted", statusPill(status)),
    ],
  ];
}
