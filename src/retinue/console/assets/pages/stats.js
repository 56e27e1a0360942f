// Failures, time and cost: over time, and by agent, team, model and tool.

import { get, withQuery } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { cachedShare, compact, dollars, duration, NONE, number, percent, tokens } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { query, setTitle } from "../lib/router.js";
import { bars, columns } from "../parts/chart.js";
import { filter, PERIODS, refreshFilters, table } from "../parts/controls.js";
import { emptyState, errorState, loading } from "../parts/states.js";

const MAX_BARS = 8;
const sum = (rows, of) => rows.reduce((total, row) => total + of(row), 0);

/** What the spending charts measure: cost if any price is known, and otherwise tokens. */
function spending(series) {
  if (!series.some(({ usage }) => usage.usd))
    return { name: "Tokens", of: ({ usage }) => usage.total_tokens, format: compact };
  return { name: "Cost", of: ({ usage }) => usage.usd, format: (usd) => `$${+usd.toPrecision(3)}`, minStep: 0.0001 };
}

function tiles({ series }) {
  const [runs, failed, tasks, retries] = ["runs", "failed_runs", "tasks", "retries"].map((name) =>
    sum(series, (one) => one[name]),
  );
  const total = (name) => sum(series, ({ usage }) => usage[name]);
  const cached = cachedShare({ cached_tokens: total("cached_tokens"), input_tokens: total("input_tokens") });
  const tile = (name, value, note) => h(".card", h("dt", name), h("dd", value, note && h("small.muted", note)));
  return h(
    "dl.tiles",
    tile("Runs", number(runs), `${number(failed)} failed`),
    tile(
      "Tasks",
      number(tasks),
      `${number(sum(series, (one) => one.failed_tasks))} failed, ${number(retries)} ${retries === 1 ? "retry" : "retries"}`,
    ),
    tile("Tokens", compact(total("total_tokens")), cached && `${cached} of input cached`),
    tile("Cost", dollars(total("usd"))),
  );
}

function overTime({ series: points, step_seconds }) {
  const days = (points.length * step_seconds) / 86400;
  const style =
    step_seconds >= 86400
      ? { month: "short", day: "numeric" }
      : days > 1
        ? { weekday: "short", hour: "numeric" }
        : { timeStyle: "short" };
  const label = ({ start }) => new Date(start).toLocaleString(undefined, style);
  const split = (title, all, failed) => {
    const series = [
      { name: "Not failed", tone: "chart", of: (one) => one[all] - one[failed] },
      { name: "Failed", tone: "failed", of: (one) => one[failed] },
    ];
    return columns({ title, points, label, format: compact, series });
  };
  const { name, of, ...scale } = spending(points);
  const median = { name: "Median", tone: "chart", of: (one) => one.p50_seconds ?? 0 };
  return h(
    ".charts",
    split("Runs", "runs", "failed_runs"),
    split("Tasks", "tasks", "failed_tasks"),
    columns({ title: "Median time of a run", points, label, format: duration, minStep: 0.01, series: [median] }),
    columns({ title: name, points, label, ...scale, series: [{ name, of, tone: "chart" }] }),
  );
}

function byAgent({ agents, series: periods }) {
  const label = ({ name, team }) => (agents.filter((one) => one.name === name).length > 1 ? `${name} (${team})` : name);
  function chart(options, ...series) {
    const { of } = series.at(-1);
    const points = agents.filter((one) => options.fixedMax || of(one)).sort((a, b) => of(b) - of(a));
    return bars({ ...options, points: points.slice(0, MAX_BARS), series, label });
  }
  const { name, of } = spending(periods);
  return h(
    ".charts",
    chart(
      { title: "Failure rate", format: percent, emptyText: "No task has run.", fixedMax: 1 },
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
  const share = (count, rate) => (count ? [number(count), h("span.muted", ` (${percent(rate)})`)] : NONE);
  const cells = (row) => [
    [
      link ? h("a", { href: withQuery("/runs", { [link]: row.name, since: query().since }) }, row.name) : row.name,
      link === "agent" && row.team && h("span.muted", ` ${row.team}`),
    ],
    number(row.count),
    share(row.failed, row.failure_rate),
    share(row.retried, row.retry_rate),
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

function report(stats) {
  if (!stats.teams.length) return h(".card", emptyState("stats", "Nothing to count", "No run began in this period."));
  return [
    tiles(stats),
    h("h2", "Over time"),
    overTime(stats),
    h("h2", "By agent"),
    byAgent(stats),
    listing("Agent", "Tasks", stats.agents, "agent"),
    h("h2", "By team, model and tool"),
    listing("Team", "Runs", stats.teams, "team"),
    listing("Model", "Calls", stats.models),
    listing("Tool", "Calls", stats.tools),
  ];
}

/** Draws `/stats`. */
export async function statsPage({ root }) {
  setTitle("Stats");
  const [result, teamFilter, teams] = [h(".stack.stats", loading()), h(".contents"), new Set()];
  function show(stats) {
    for (const { name } of stats.teams) teams.add(name);
    const choices = [["", "All teams"], ...[...teams].sort().map((name) => [name, name])];
    patch(teamFilter, [["team", choices, () => filter("team", "Team", choices)]]);
    fill(result, report(stats));
  }
  const update = latestOnly(
    () => get("/stats", { team: query().team, since: query().since }),
    show,
    (error) => fill(result, errorState(error, update)),
  );
  fill(
    root,
    h("header.heading", h("h1.grow", "Stats"), h(".filters", teamFilter, filter("since", "Period", PERIODS))),
    result,
  );
  await update();
  return () => {
    refreshFilters(root);
    return update();
  };
}
