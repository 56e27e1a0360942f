// The list of runs.

import { get, runPath } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { ago, dollars, elapsed, humanize, tokens } from "../lib/format.js";
import { keepCurrent } from "../lib/live.js";
import { setTitle } from "../lib/router.js";
import { pageNumber, pageOffset, pager } from "../parts/controls.js";
import { Filters, LABEL, offerTeams, PERIOD, TEAM } from "../parts/filters.js";
import { failedTasks, labelLinks, relativeTime, STATUSES, statusPill } from "../parts/labels.js";
import { startButton } from "../parts/start.js";
import { emptyState, errorState, loading } from "../parts/states.js";

const PAGE = 50;
const COLUMNS = ["Run", "Status", "Team", "Started", "Time", "Tokens", "Cost"];
const FILTERS = [
  { name: "text", label: "Text", search: "Search ids, labels, inputs, outputs and errors" },
  {
    name: "status",
    label: "Status",
    choices: [
      ["", "Any status"],
      ...STATUSES.filter((one) => one !== "skipped").map((one) => [one, humanize(one)]),
      ["partial", "Partial"],
    ],
  },
  TEAM,
  ...PERIOD,
  LABEL,
  { name: "agent", label: "Agent" },
  { name: "thread", label: "Thread" },
  { name: "forked_from", label: "Forks of" },
];

function row(run) {
  const tags = [run.forked_from && "fork", run.revision > 1 && "rerun", run.schedule && "scheduled"];
  return h(
    "tr",
    h(
      "td",
      h("a.whole-row", { href: runPath(run.run_id) }, run.run_id),
      tags.map((tag) => tag && h("span.tag", tag)),
      labelLinks(run),
    ),
    h("td", statusPill(run.status), failedTasks(run)),
    h("td", run.team),
    h("td", relativeTime(run.created_at)),
    [elapsed(run), tokens(run.usage), dollars(run.usage.usd)].map((text) => h("td.figure", text)),
  );
}

function noRuns(filtered) {
  const clear = h("a.button", { href: "/runs" }, "Show all runs");
  if (filtered) return h(".card", emptyState("search", "No run matches", "Try other words, or fewer filters.", clear));
  return h(
    ".card",
    emptyState("runs", "No runs yet", "Each run appears here as it starts. Try `retinue run report`.", startButton()),
  );
}

/** Draws `/runs`. */
export async function runsPage({ root, signal }) {
  setTitle("Runs");
  const [results, body, filters] = [h(".stack", loading()), h("tbody"), new Filters(FILTERS)];
  const head = h(
    "tr",
    COLUMNS.map((name, index) => h(index > 3 ? "th.figure" : "th", { scope: "col" }, name)),
  );
  const list = h(".card.table.runs", h("table", { "aria-label": "Runs" }, h("thead", head), body));
  let anyOpen = false;

  async function load() {
    const page = { limit: PAGE + 1, offset: pageOffset(PAGE) };
    const [runs] = await Promise.all([get("/runs", { ...filters.values(), ...page }), offerTeams(filters)]);
    return runs;
  }
  function show(runs) {
    anyOpen = runs.some((run) => !run.ended_at);
    patch(
      body,
      runs.slice(0, PAGE).map((run) => [run.run_id, [run, elapsed(run), ago(run.created_at)], () => row(run)]),
    );
    patch(results, [
      runs.length ? ["list", null, () => list] : ["none", filters.active || pageNumber() > 1, noRuns],
      ["pages", [runs.length > PAGE, location.search], ([more]) => pager(more)],
    ]);
  }
  const update = keepCurrent(signal, {
    load,
    show,
    fail: (error, retry) => fill(results, errorState(error, retry)),
    interval: () => (anyOpen ? 2000 : 5000),
    restFactor: 10, // a search reads the content of runs, which may take seconds
  });

  fill(root, h("header.heading", h("h1.grow", "Runs"), startButton()), filters.node, results);
  await update();
  return () => {
    filters.refresh();
    return update();
  };
}
