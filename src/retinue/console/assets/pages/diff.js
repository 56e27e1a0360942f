// Two runs, side by side.

import { get, runPath, withQuery } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { dollars, duration, elapsed, humanize, number, pluralize, tokens } from "../lib/format.js";
import { keepCurrent } from "../lib/live.js";
import { navigate, query, setTitle } from "../lib/router.js";
import { markChanges } from "../parts/comparison.js";
import { field, pageNumber, pageOffset, pager } from "../parts/controls.js";
import { filledFields } from "../parts/dialog.js";
import { facts, statusPill } from "../parts/labels.js";
import { emptyState, errorState, loading } from "../parts/states.js";
import { valueView } from "../parts/value.js";

const PAGE = 50;

function differenceSide(tag, text, value, other) {
  if (text == null) return h(".side.muted", "Nothing");
  if (value) return h(".side", valueView(value));
  return h(".side.text", other == null ? text : markChanges(tag, text, other));
}

const difference = ({ what, where, a, b, a_value, b_value }) =>
  h(
    ".sides",
    h("h4", humanize(what), " ", where && h("code", where)),
    differenceSide("del", a, a_value, b),
    differenceSide("ins", b, b_value, a),
  );

function runSide(run, letter) {
  const title = h(
    ".row.wrap",
    h("span.tag", letter),
    h("a", { href: runPath(run.run_id) }, h("b", run.run_id)),
    statusPill(run.status),
  );
  return h(
    ".side.stack",
    title,
    facts({ Team: run.team, Time: elapsed(run), Tokens: tokens(run.usage), Cost: dollars(run.usage.usd) }),
  );
}

function taskSide(side, run) {
  if (!side) return h(".side.muted", "Not in this run");
  const figures = side.reused
    ? "reused"
    : [side.seconds != null && duration(side.seconds), side.usage.total_tokens && `${tokens(side.usage)} tokens`]
        .filter(Boolean)
        .join(" · ");
  const link = h("a", { href: withQuery(runPath(run.run_id), { task: side.key }) }, "Open");
  return h(".side.row.wrap", statusPill(side.status), h("span.muted.small.grow", figures), link);
}

function comparison({ a, b, differences, first, forgotten, same, differing, tasks }) {
  const task = (one) =>
    h(
      "section.card.compared",
      h(
        "header.row.wrap",
        h("h3", one.key),
        h("span.muted", one.agent),
        one.key === first && h("span.tag.highlight", "where they first part"),
      ),
      h(".sides", taskSide(one.a, a), taskSide(one.b, b)),
      one.differences.filter(({ what }) => what !== "status").map(difference),
    );
  return [
    h(
      "section.card.compared",
      h(".sides", runSide(a, "A"), runSide(b, "B")),
      differences.filter(({ what }) => what !== "status").map(difference),
    ),
    h(
      "h2",
      differing ? `${pluralize(differing, "task")} ${differing === 1 ? "differs" : "differ"}` : "No task differs",
      h("span.muted", ` · ${number(same)} the same`),
    ),
    forgotten && h("p.muted", "One of these runs was forgotten, so their content is not compared."),
    tasks.map(task),
    pager(pageNumber() * PAGE < differing),
  ];
}

/** Draws `/diff?a=RUN&b=RUN`. */
export async function diffPage({ root, signal }) {
  setTitle("Compare");
  const { a, b } = query();
  const [knownRuns, result] = [h("datalist", { id: "known-runs" }), h(".stack", loading())];
  const picker = (name, value) =>
    h("input", { name, value, list: knownRuns.id, required: true, autocomplete: "off", placeholder: "A run's id" });
  function onsubmit(event) {
    event.preventDefault();
    navigate(withQuery("/diff", filledFields(event.target)));
  }
  const pickers = h(
    "form.row.inline",
    { onsubmit },
    field("Run A", picker("a", a)),
    field("Run B", picker("b", b)),
    h("button.button.primary", "Compare"),
    knownRuns,
  );
  fill(root, h("header.heading", h("h1", "Compare")), pickers, result);
  const page = { limit: PAGE, offset: pageOffset(PAGE) };
  const option = (run) => h("option", { value: run.run_id }, `${run.team}, ${humanize(run.status)}`);
  const noRuns = () =>
    h(
      ".card",
      emptyState("diff", "Choose two runs", "See the task at which they first part, and all that differs after it."),
    );
  await keepCurrent(signal, {
    load: () => Promise.all([get("/runs", { limit: 100 }), a && b && get("/diff", { a, b, ...page })]),
    show([runs, diff]) {
      patch(
        knownRuns,
        runs.map((run) => [run.run_id, run.status, () => option(run)]),
      );
      patch(result, [["diff", diff, diff ? () => h(".stack", comparison(diff)) : noRuns]]);
    },
    fail: (error, retry) => fill(result, h(".card", errorState(error, retry))),
    interval: () => 5000,
    restFactor: 20,
  })();
}
