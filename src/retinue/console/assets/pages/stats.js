// Failures, time and cost: over time, and by agent, team, model and tool.

import { get, withQuery } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { cachedShare, compact, dollars, duration, NONE, number, percent, tokens } from "../lib/format.js";
import { keepCurrent } from "../lib/live.js";
import { setTitle } from "../lib/router.js";
import { bars, columns } from "../parts/chart.js";
import { table } from "../parts/controls.js";
import { Filters, LABEL, offerTeams, PERIOD, TEAM } from "../parts/filters.js";
import { emptyState, errorState, loading } from "../parts/states.js";

const MAX_BARS = 8;
const GROUPING = { name: "by", label: "Grouping" };
const FILTERS = [TEAM, ...PERIOD, LABEL, { name: "agent", label: "Agent" }, GROUPING];
const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);

/** What the spending charts measure: cost if any price is known, and otherwise tokens. */
function spending(series) {
  if (!series.some(({ usage }) => usage.usd))
    return { name: "Tokens", of: ({ usage }) => usage.total_tokens, format: compact };
  return { name: "Cost", of: ({ usage }) => usage.usd, format: (usd) => `$${+usd.toPrecision(3)}`, minStep: 0.0001 };
}

function tiles({ series, teams }) {
  const [runs, failed, tasks, retries] = ["runs", "failed_runs", "tasks", "retries"].map((name) =>
    sum(series, (one) => one[name]),
  );
  const partial = sum(teams, (one) => one.partial);
  const total = (name) => sum(series, ({ usage }) => usage[name]);
  const cached = cachedShare({ cached_tokens: total("cached_tokens"), input_tokens: total("input_tokens") });
  const tile = (name, value, note) => h(".card", h("dt", name), h("dd", value, note && h("small.muted", note)));
  return h(
    "dl.tiles",
    tile("Runs", number(runs), `${number(failed)} failed${partial ? `, ${number(partial)} partial` : ""}`),
    tile(
      "Tasks",
      number(tasks),
      `${number(sum(series, (one) => one.failed_tasks))} failed, ${number(retries)} ${retries === 1 ? "retry" : "retries"}`,
    ),
    tile("Tokens", compact(total("total_tokens")), cached && `${cached} of input cached`),
    tile("Cost", dollars(total("usd"))),
  );
}

function overTime({ series: points, step_seconds, since, until }, runsUrl) {
  const days = (points.length * step_seconds) / 86400;
  const style =
    step_seconds >= 86400
      ? { month: "short", day: "numeric" }
      : days > 1
        ? { weekday: "short", hour: "numeric" }
        : { timeStyle: "short" };
  const label = ({ start }) => new Date(start).toLocaleString(undefined, style);
  function link({ start, runs }) {
    const from = Math.max(Date.parse(start), since ? Date.parse(since) : 0);
    const to = Math.min(Date.parse(start) + step_seconds * 1000, until ? Date.parse(until) : Infinity);
    return runs > 0 && runsUrl({ since: new Date(from).toISOString(), until: new Date(to).toISOString() });
  }
  const split = (title, all, failed) => {
    const series = [
      { name: "Not failed", tone: "chart", of: (one) => one[all] - one[failed] },
      { name: "Failed", tone: "failed", of: (one) => one[failed] },
    ];
    return columns({ title, points, label, link, format: compact, series });
  };
  const { name, of, ...scale } = spending(points);
  const median = { name: "Median", tone: "chart", of: (one) => one.p50_seconds ?? 0 };
  return h(
    ".charts",
    split("Runs", "runs", "failed_runs"),
    split("Tasks", "tasks", "failed_tasks"),
    columns({ title: "Median time of a run", points, label, link, format: duration, minStep: 0.01, series: [median] }),
    columns({ title: name, points, label, link, ...scale, series: [{ name, of, tone: "chart" }] }),
  );
}

function byAgent({ agents, series: periods }, link) {
  const label = ({ name, team }) => (agents.filter((one) => one.name === name).length > 1 ? `${name} (${team})` : name);
  function chart(options, ...series) {
    const { of } = series.at(-1);
    const points = agents.filter((one) => (options.fixedMax ? one.ended : of(one))).sort((a, b) => of(b) - of(a));
    return bars({ ...options, points: points.slice(0, MAX_BARS), series, label, link });
  }
  const { name, of } = spending(periods);
  return h(
    ".charts",
    chart(
      { title: "Failure rate of finished tasks", format: percent, emptyText: "No task has finished.", fixedMax: 1 },
      { tone: "failed", of: (one) => one.failure_rate },
    ),
    chart(
      { title: "Time", format: duration, emptyText: "No task has succeeded yet." },
      { name: "Median", tone: "chart", of: (one) => one.p50_seconds },
      { name: "95th percentile", tone: "faint", of: (one) => one.p95_seconds },
    ),
    chart(
      { title: name, format: name === "Cost" ? dollars : compact, emptyText: "No model was called." },
      { tone: "chart", of },
    ),
  );
}

function listing(what, unit, rows, link) {
  const share = (count, base, note = "") =>
    count ? [number(count), h("span.muted", `${note} (${percent(count / base)})`)] : NONE;
  const cells = (row) => [
    [
      link?.(row) ? h("a", { href: link(row) }, row.name) : row.name || "(none)",
      row.team && h("span.muted", ` ${row.team}`),
    ],
    number(row.count),
    share(row.failed, row.ended, row.ended === row.count ? "" : ` of ${number(row.ended)} finished`),
    share(row.retried, row.count),
    duration(row.p50_seconds),
    duration(row.p95_seconds),
    tokens(row.usage),
    dollars(row.usage.usd),
    h("span.muted", Object.keys(row.causes)[0] ?? ""),
  ];
  const headings = [
    what,
    `>${unit}`,
    ">Failed",
    ">Retried",
    ">Median",
    ">95th",
    ">Tokens",
    ">Cost",
    "Commonest failure",
  ];
  return rows.length > 0 && h(".card.listing", table(`By ${what.toLowerCase()}`, headings, rows.map(cells)));
}

function report(stats, { by, ...filters }) {
  const runsUrl = (more) => withQuery("/runs", { ...filters, ...more });
  const agentUrl = ({ name, team }) => runsUrl({ agent: name, team });
  const otherLabels = (filters.label ?? []).filter((one) => !one.startsWith(`${by}=`));
  const groupUrl = ({ name }) => name && runsUrl({ label: [...otherLabels, `${by}=${name}`] });
  if (!stats.teams.length) return h(".card", emptyState("stats", "Nothing to count", "No run matches."));
  return [
    tiles(stats),
    by && listing(by, "Runs", stats.groups, groupUrl),
    h("h2", "Over time"),
    overTime(stats, runsUrl),
    h("h2", "By agent"),
    byAgent(stats, agentUrl),
    listing("Agent", "Tasks", stats.agents, agentUrl),
    h("h2", "By team, model and tool"),
    listing("Team", "Runs", stats.teams, ({ name }) => runsUrl({ team: name })),
    listing("Model", "Calls", stats.models),
    listing("Tool", "Calls", stats.tools),
  ];
}

/** Draws `/stats`. */
export async function statsPage({ root, signal }) {
  setTitle("Stats");
  const [result, filters] = [h("", loading()), new Filters(FILTERS)];
  const update = keepCurrent(signal, {
    load: () => Promise.all([get("/stats", filters.values()), offerTeams(filters)]),
    show([stats]) {
      const groupings = stats.label_names.map((name) => [name, `By ${name}`]);
      filters.setChoices(GROUPING.name, groupings.length ? [["", "Not by a label"], ...groupings] : null);
      patch(result, [
        [
          "report",
          [stats.teams, stats.agents, stats.groups, location.search],
          () => h(".stack.stats", report(stats, filters.values())),
        ],
      ]);
    },
    fail: (error, retry) => fill(result, errorState(error, retry)),
    interval: () => 10_000,
    restFactor: 20,
  });
  fill(root, h("header.heading", h("h1", "Stats")), filters.node, result);
  await update();
  return () => {
    filters.refresh();
    return update();
  };
}
