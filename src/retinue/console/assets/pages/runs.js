// The list of runs.

import { get, runPath } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { ago, dollars, elapsed, humanize, tokens } from "../lib/format.js";
import { latestOnly, poll } from "../lib/live.js";
import { currentUrlWith, query, setTitle } from "../lib/router.js";
import { filter, PERIODS, pageNumber, pager, refreshFilters } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { relativeTime, STATUSES, statusPill } from "../parts/labels.js";
import { startButton } from "../parts/start.js";
import { emptyState, errorState, loading } from "../parts/states.js";

const PAGE = 50;
const COLUMNS = ["Run", "Status", "Team", "Started", "Time", "Tokens", "Cost"];

function row(run) {
  const tags = [run.forked_from && "fork", run.revision > 1 && "rerun", run.schedule && "scheduled"];
  return h(
    "tr",
    h(
      "td",
      h("a.whole-row", { href: runPath(run.run_id) }, run.run_id),
      tags.map((tag) => tag && h("span.tag", tag)),
    ),
    h("td", statusPill(run.status)),
    h("td", run.team),
    h("td", relativeTime(run.created_at)),
    [elapsed(run), tokens(run.usage), dollars(run.usage.usd)].map((text) => h("td.figure", text)),
  );
}

const threadFilter = (thread) =>
  h(
    "a.button",
    { href: currentUrlWith({ thread: null }), title: "Show the runs of all threads" },
    h("span.clip", `Thread ${thread}`),
    icon("close"),
  );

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
  const [results, teamFilter, body, teams] = [h(".stack", loading()), h(".contents"), h("tbody"), new Set()];
  const head = h(
    "tr",
    COLUMNS.map((name, index) => h(index > 3 ? "th.figure" : "th", { scope: "col" }, name)),
  );
  const list = h(".card.table.runs", h("table", { "aria-label": "Runs" }, h("thead", head), body));
  let anyOpen = false;

  function load() {
    const { text, status, team, agent, since, thread } = query();
    const filters = { text, status, team, agent, since, thread };
    return get("/runs", { ...filters, limit: PAGE + 1, offset: (pageNumber() - 1) * PAGE });
  }
  function show(runs) {
    anyOpen = runs.some((run) => !run.ended_at);
    for (const run of runs) teams.add(run.team);
    const names = [...teams].sort();
    patch(teamFilter, [
      ["team", names, () => filter("team", "Team", [["", "All teams"], ...names.map((name) => [name, name])])],
      query().thread && ["thread", query().thread, threadFilter],
    ]);
    patch(
      body,
      runs.slice(0, PAGE).map((run) => [run.run_id, [run, elapsed(run), ago(run.created_at)], () => row(run)]),
    );
    patch(results, [
      runs.length ? ["list", null, () => list] : ["none", Boolean(location.search), noRuns],
      ["pages", [runs.length > PAGE, location.search], ([more]) => pager(more)],
    ]);
  }
  const update = latestOnly(load, show, (error) => fill(results, errorState(error, update)));

  const statuses = [
    ["", "Any status"],
    ...STATUSES.filter((one) => one !== "skipped").map((one) => [one, humanize(one)]),
  ];
  fill(
    root,
    h("header.heading", h("h1.grow", "Runs"), startButton()),
    h(
      ".filters",
      { role: "search" },
      filter("text", "Search ids, inputs, outputs and errors"),
      filter("status", "Status", statuses),
      teamFilter,
      filter("since", "Period", PERIODS),
    ),
    results,
  );
  await update();
  // A text search reads the runs' content, which is too costly to repeat.
  poll(
    signal,
    () => (anyOpen ? 2000 : 5000),
    () => query().text || update(),
  );
  return () => {
    refreshFilters(root);
    return update();
  };
}
