// An output whose text can be traced to its source, with the figures that have none marked.

import { withQuery } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { asText, isObject, pluralize } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { currentUrlWith } from "../lib/router.js";
import { button, copyButton, iconButton } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { withInlineCode } from "../parts/labels.js";
import { maskedHint } from "../parts/masked.js";
import { errorState, loading, retryOnReconnect } from "../parts/states.js";
import { markdownView, valueView } from "../parts/value.js";
import { MAX_TRACED_LENGTH, trace, traceable } from "./selection.js";

/** In a wider run, checking every figure takes seconds, and is done only when asked for. */
const MAX_TASKS_CHECKED = 1000;
const HINT = "Select any text to see where it came from.";
const ORIGINS = {
  tool: ["succeeded", "From a tool"],
  input: ["succeeded", "From the input"],
  reviewer: ["needs_review", "From a person"],
  model: ["retrying", "No source: a model wrote it"],
  image: ["needs_review", "From a model that saw images"],
  code: ["retrying", "No source: code made it"],
};
const HOP_ICONS = {
  tool: "tool",
  model: "model",
  review: "person",
  message: "inbox",
  artifact: "file",
  file: "file",
  delegation: "delegate",
  code: "code",
};

const FIGURE = /(?<![\p{L}\d.,/-])\d+(?:[.,]\d+)*(?![\d/-])%?/gu;

/** Returns a `decorate` that passes each whole occurrence of `texts` through `mark`. */
function marker(texts, mark) {
  if (!texts.length) return undefined;
  const escaped = texts
    .toSorted((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(?<!\\d[.,]?(?=\\d))(${escaped.join("|")})(?!(?<=\\d)[.,]?\\d)`);
  return (text) => text.split(pattern).map((part, index) => (index % 2 ? mark(part) : part));
}

/** Groups the hops that follow one another within a task. A group shows where the value entered that task. */
function groupByTask(path) {
  const grouped = [];
  for (const hop of path) {
    if (grouped.at(-1)?.[0].task_id === hop.task_id) grouped.at(-1).push(hop);
    else grouped.push([hop]);
  }
  return grouped;
}

function hopGroupView(view, hops, highlight, isSource) {
  const { kind, task_key, excerpt, location, beside, reasoning, arguments: given } = hops.at(-1);
  const context = { ...(isObject(given) && given), ...beside };
  const name = task_key ? h("a.key", { href: withQuery(view.path, { task: task_key }) }, task_key) : h("b", "The run");
  const descriptions = h("span.muted", hops.map((hop) => hop.description).join(" ← "));
  return h(
    "li",
    h("span.symbol", { "data-kind": kind }, icon(HOP_ICONS[kind] ?? "runs")),
    h(
      ".grow",
      h("p", name, " ", descriptions, " ", location && h("code", location)),
      isSource && h(".evidence.source", { tabindex: 0 }, highlight(excerpt)),
      isSource && Object.keys(context).length > 0 && h(".beside", { tabindex: 0 }, valueView(context)),
      isSource && kind === "tool" && reasoning && h(".reasoning", reasoning),
    ),
  );
}

function pathView(view, answer, index, redraw) {
  const { origin, path, saw_images } = answer.candidates[index] ?? answer;
  const [tone, label] = ORIGINS[saw_images ? "image" : origin] ?? ["pending", "Not found in this run"];
  const highlight = marker([answer.text], (text) => h("mark", text));
  const candidateButton = (_, at) =>
    Object.assign(
      button(null, String(at + 1), () => redraw(at), "square"),
      { ariaPressed: String(at === index) },
    );
  view.tree.highlight(path.map((hop) => hop.task_key));
  return [
    h(
      "p",
      h("span.pill", { "data-status": tone }, label),
      origin && !answer.in_output && " It is not in the output, but the run holds it elsewhere.",
    ),
    h(
      "ol.hops",
      groupByTask(path).map((hops, at, all) => hopGroupView(view, hops, highlight, at === all.length - 1)),
    ),
    answer.candidates.length > 1 &&
      h(
        ".row.wrap",
        h("span.muted", "It may have come by any of these paths:"),
        answer.candidates.map(candidateButton),
      ),
    answer.note && h("p.muted.small", withInlineCode(answer.note)),
  ];
}

/** The other parts of a selection, and the figures within a phrase, each as a link that traces it. */
function otherTexts(texts) {
  const [traced, ...others] = texts;
  const figures = (traced.match(FIGURE) ?? []).filter((figure) => /\p{L}/u.test(traced) && figure !== traced);
  const link = (text) =>
    h(
      "a.chip",
      { href: currentUrlWith({ why: [text, ...texts.filter((one) => one !== text)] }) },
      h("span.clip", text),
    );
  const offered = [...new Set([...figures, ...others])];
  return offered.length > 0 && h(".chips", h("span.muted", "Also trace"), offered.map(link));
}

/** Where the first of `texts` came from. `from` has the `key` of a task or the name of an `artifact`, or neither. */
export function traceView(view, from, texts) {
  const [text] = texts;
  const body = h(".stack", { "aria-live": "polite" }, loading());
  const load = latestOnly(
    () => view.reader.get(`${view.path}/why`, { text, ...from }),
    (answer) => {
      const draw = (index) => body.isConnected && fill(body, pathView(view, answer, index, draw));
      draw(0);
    },
    (error) => fill(body, errorState(error, load)),
  );
  load();
  const head = h(
    ".row",
    h("h3.grow.clip", "Where ", h("mark", text), " came from"),
    iconButton("close", "Close the trace", () => trace()),
  );
  return h("section.box.stack.trace", { "aria-label": "Trace" }, head, body, otherTexts(texts));
}

/** A box in which to type a text to trace, for those who do not select with a pointer. */
export function traceBox() {
  const attributes = { required: true, maxlength: MAX_TRACED_LENGTH, placeholder: "Trace a figure" };
  const box = h("input", { type: "search", "aria-label": "Text to trace", ...attributes });
  function onsubmit(event) {
    event.preventDefault();
    trace(box.value.trim());
  }
  return h("form.search", { onsubmit }, icon("search"), box);
}

/** Returns a `decorate` that highlights the text being traced. */
export const markTraced = (traced) => marker(traced ? [traced] : [], (text) => h("mark", text));

/** The output of the run or of its task `key`, with the text `traced` highlighted. */
export function output(view, value, key, traced) {
  const [shown, summary] = [traceable(h(".output")), h("p.muted.small.grow", HINT)];
  const draw = (unsourced, labels = []) => {
    const unsourcedLink = (text) =>
      h(
        "a.unsourced",
        { href: currentUrlWith({ why: text }), draggable: "false", title: "No source was found for this figure" },
        text,
      );
    const mark = (text) => (text === traced ? h("mark", text) : labels.includes(text) ? text : unsourcedLink(text));
    fill(shown, markdownView(value, marker([traced, ...unsourced, ...labels].filter(Boolean), mark)));
  };
  draw([]);
  const check = latestOnly(
    () => view.reader.get(`${view.path}/why`, { key }),
    ({ figures, checked, unsourced, labels }) => {
      if (unsourced.length)
        draw(
          unsourced.map(({ text }) => text),
          labels,
        );
      const warning =
        unsourced.length > 0 &&
        h("span.unsourced", `${unsourced.length} of ${pluralize(checked, "figure")} with no source.`);
      const part = checked < figures && ` Of ${pluralize(figures, "figure")}, ${checked} were checked.`;
      fill(summary, warning || (checked > 0 && "No figure was found without a source."), part, ` ${HINT}`);
    },
    (error) => retryOnReconnect(fill(summary, `Its figures could not be checked: ${error.message}`), check),
  );
  const checkNow = () => {
    fill(summary, "Checking its figures…");
    return check();
  };
  if (Object.values(view.run.counts).reduce((a, b) => a + b, 0) <= MAX_TASKS_CHECKED) check();
  else summary.append(" ", button(null, "Mark figures with no source", checkNow, "link"));
  const tools = h(
    ".row.wrap.output-tools",
    summary,
    traceBox(),
    copyButton(() => asText(value)),
  );
  return h(".stack", shown, !view.reader.revealed && maskedHint(value), tools);
}
