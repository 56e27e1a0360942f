// An output whose text can be traced to its source, with the figures that have none marked.

import { address } from "../lib/api.js";
import { fill, h, setStyle } from "../lib/dom.js";
import { asText, counted, isObject } from "../lib/format.js";
import { latest } from "../lib/live.js";
import { go, here } from "../lib/router.js";
import { button, copyButton, iconButton } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { sentence } from "../parts/labels.js";
import { failure, loading } from "../parts/states.js";
import { rendered, valueView } from "../parts/value.js";

const LONGEST = 300;
/** In a wider run, checking every figure takes seconds, and is done only when asked for. */
const MOST_TASKS_CHECKED = 1000;
const HINT = "Select any text to see where it came from.";
const ORIGINS = {
  tool: ["succeeded", "From a tool"],
  input: ["succeeded", "From the input"],
  reviewer: ["needs_review", "From a reviewer"],
  model: ["retrying", "No source: a model wrote it"],
  code: ["retrying", "No source: code made it"],
};
const SYMBOLS = {
  tool: "tool",
  model: "model",
  review: "person",
  artifact: "file",
  file: "file",
  delegation: "delegate",
  code: "code",
};

const trace = (text) => go(here({ why: text, tab: "output" }));

/** Returns a `decorate` that passes each whole occurrence of `texts` through `mark`. */
function marking(texts, mark) {
  if (!texts.length) return undefined;
  const escaped = texts
    .toSorted((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(?<!\\d[.,]?(?=\\d))(${escaped.join("|")})(?!(?<=\\d)[.,]?\\d)`);
  return (text) => text.split(pattern).map((part, index) => (index % 2 ? mark(part) : part));
}

/** The hops that follow one another within a task make one stop, which shows where the value entered that task. */
function stops(path) {
  const grouped = [];
  for (const hop of path) {
    if (grouped.at(-1)?.[0].task_id === hop.task_id) grouped.at(-1).push(hop);
    else grouped.push([hop]);
  }
  return grouped;
}

function stopView(view, hops, highlight, isSource) {
  const { kind, task_key, excerpt, location, beside, arguments: given } = hops.at(-1);
  const about = { ...(isObject(given) && given), ...beside };
  const name = task_key ? h("a.key", { href: address(view.path, { task: task_key }) }, task_key) : h("b", "The run");
  const way = h("span.muted", hops.map((hop) => hop.description).join(" ← "));
  return h(
    "li",
    h("span.symbol", { "data-kind": kind }, icon(SYMBOLS[kind] ?? "runs")),
    h(
      ".grow",
      h("p", name, " ", way, " ", location && h("code", location)),
      isSource && h(".evidence.source", highlight(excerpt)),
      isSource && Object.keys(about).length > 0 && h(".beside", valueView(about)),
    ),
  );
}

function trail(view, answer, index, redraw) {
  const { origin, path } = answer.candidates[index] ?? answer;
  const [tone, label] = ORIGINS[origin] ?? ["pending", "Not found in this run"];
  const highlight = marking([answer.text], (text) => h("mark", text));
  const other = (_, at) =>
    Object.assign(
      button(null, String(at + 1), () => redraw(at), "square"),
      { ariaPressed: String(at === index) },
    );
  view.tree.light(path.map((hop) => hop.task_key));
  return [
    h(
      "p",
      h("span.pill", { "data-status": tone }, label),
      origin && !answer.in_output && " It is not in this output, but the run holds it elsewhere.",
    ),
    h(
      "ol.hops",
      stops(path).map((hops, at, all) => stopView(view, hops, highlight, at === all.length - 1)),
    ),
    answer.candidates.length > 1 &&
      h(".row.wrap", h("span.muted", "It may have come by any of these paths:"), answer.candidates.map(other)),
    answer.note && h("p.muted.small", sentence(answer.note)),
  ];
}

function tracing(view, key, text) {
  const body = h(".stack", { "aria-live": "polite" }, loading());
  view.lens.get(`${view.path}/why`, { text, key }).then(
    (answer) => {
      const draw = (index) => body.isConnected && fill(body, trail(view, answer, index, draw));
      draw(0);
    },
    (error) => fill(body, failure(error)),
  );
  const head = h(
    ".row",
    h("h3.grow.clip", "Where ", h("mark", text), " came from"),
    iconButton("close", "Close the trace", () => trace(null)),
  );
  return h("section.box.stack.trail", { "aria-label": "Trace" }, head, body);
}

export function output(view, value, key, traced) {
  const [shown, tally] = [h(".output"), h("p.muted.small.grow", HINT)];
  const draw = (unsourced) => {
    const doubted = (text) =>
      h(
        "a.unsourced",
        { href: here({ why: text, tab: "output" }), title: "No source was found for this figure" },
        text,
      );
    const mark = (text) => (text === traced ? h("mark", text) : doubted(text));
    fill(shown, rendered(value, marking([traced, ...unsourced].filter(Boolean), mark)));
  };
  draw([]);
  const check = latest(
    () => view.lens.get(`${view.path}/why`, { key }),
    ({ figures, checked, unsourced }) => {
      if (unsourced.length) draw(unsourced.map(({ text }) => text));
      const doubts =
        unsourced.length > 0 &&
        h("span.unsourced", `${unsourced.length} of ${counted(checked, "figure")} with no source.`);
      const part = checked < figures && ` Of ${counted(figures, "figure")}, ${checked} were checked.`;
      fill(tally, doubts || (checked > 0 && "No figure was found without a source."), part, ` ${HINT}`);
    },
    (error) => fill(tally, `Its figures could not be checked: ${error.message}`),
  );
  if (Object.values(view.run.counts).reduce((a, b) => a + b, 0) <= MOST_TASKS_CHECKED) check();
  else
    tally.append(
      " ",
      button(null, "Mark figures with no source", () => (fill(tally, "Checking its figures…"), check()), "link"),
    );
  const typed = h("input", {
    type: "search",
    required: true,
    maxlength: LONGEST,
    placeholder: "Trace a figure",
    "aria-label": "Text to trace",
  });
  const onsubmit = (event) => (event.preventDefault(), trace(typed.value.trim()));
  const tools = h(
    ".row.wrap.output-tools",
    tally,
    h("form.search", { onsubmit }, icon("search"), typed),
    copyButton(() => asText(value)),
  );
  return h(".stack", traced && tracing(view, key, traced), shown, tools);
}

/** Floats a button by any text that is selected in an output. */
export function offerTracing(pane, signal) {
  let text;
  const offer = button(
    "search",
    "Trace to its source",
    () => (getSelection().removeAllRanges(), trace(text)),
    "primary.offer",
  );
  offer.addEventListener("mousedown", (event) => event.preventDefault()); // or the selection would go before the click
  function place() {
    const selection = getSelection();
    const range = selection.rangeCount > 0 && selection.getRangeAt(0);
    const chosen = selection.toString().trim();
    if (!chosen || chosen.length > LONGEST || !pane.querySelector(".output")?.contains(range.commonAncestorContainer))
      return offer.remove();
    const { left, width, bottom } = range.getBoundingClientRect();
    text = chosen;
    setStyle(offer, {
      left: `${Math.min(Math.max(left + width / 2, 90), innerWidth - 90)}px`,
      top: `${Math.min(bottom + 8, innerHeight - 40)}px`,
    });
    if (!offer.isConnected) pane.after(offer);
  }
  document.addEventListener("selectionchange", place, { signal });
  document.addEventListener("scroll", place, { signal, capture: true });
}
