// Where to set `review: {below: ...}`: a plot and a table of what each threshold would have done.

import { notesView } from "../evals/report.js";
import { get } from "../lib/api.js";
import { fill, h, patch, svg } from "../lib/dom.js";
import { number, percent, pluralize } from "../lib/format.js";
import { keepCurrent, latestOnly } from "../lib/live.js";
import { currentUrlWith, navigate, setTitle } from "../lib/router.js";
import { gridLines, HEIGHT, legend, plotArea, roundStep } from "../parts/chart.js";
import { table } from "../parts/controls.js";
import { Filters, PERIOD } from "../parts/filters.js";
import { emptyState, errorState, loading, toast } from "../parts/states.js";

const CHOSEN_TEAM = { name: "team", label: "Team", choices: [["", "Choose a team"]] };
const AGENT = { name: "agent", label: "Agent", choices: [["", "Choose an agent"]] };
const MARGIN = { top: 8, right: 14, bottom: 22, left: 46 };

function plot(width, title, series, { thresholds, current }) {
  const highest = Math.max(...series.flatMap(({ of }) => thresholds.map((one) => of(one) ?? 0)), 0.01);
  const step = roundStep(highest / 4);
  const lines = Math.ceil(highest / step);
  const x = (below) => MARGIN.left + below * (width - MARGIN.left - MARGIN.right);
  const y = (share) => HEIGHT - MARGIN.bottom - (share / (lines * step)) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const grid = gridLines({ lines, step, y, left: x(0), right: x(1) }, percent);
  const ticks = [0, 0.2, 0.4, 0.6, 0.8, 1].map((below) =>
    svg("text", { x: x(below), y: HEIGHT - 4, "text-anchor": "middle" }, below),
  );
  const curve = ({ name, tone, of }) => {
    const known = thresholds.filter((one) => of(one) !== null);
    const dot = (one) =>
      svg(
        "circle.mark",
        { cx: x(one.below), cy: y(of(one)), r: 3 },
        svg("title", `Below ${one.below}. ${name}: ${percent(of(one))}`),
      );
    const points = known.map((one) => `${x(one.below)},${y(of(one))}`).join(" ");
    return svg("g", { "data-status": tone }, svg("polyline.curve", { points }), known.map(dot));
  };
  const now = current !== null && [
    svg("line.now", { x1: x(current), x2: x(current), y1: 0, y2: y(0) }),
    svg("text", { x: x(current) - 5, y: 10, "text-anchor": "end" }, "now"),
  ];
  const label = `${title}, by threshold. The table below has the figures.`;
  return svg("svg", { width, height: HEIGHT, role: "img", "aria-label": label }, grid, ticks, now, series.map(curve));
}

function chart(title, series, found) {
  const area = plotArea((width) => plot(width, title, series, found));
  return h("figure.card.chart", h("figcaption.row.wrap", h("h3.grow", title), legend(series)), area);
}

function calibration(found) {
  const { outputs, right, wrong, unknown, thresholds, current } = found;
  const shareOf = (name) => (one) => (one[name] === null ? null : one[name] / outputs);
  const work = [
    { name: "To people", tone: "needs_review", of: shareOf("reviewed") },
    { name: "Pass as unknown", tone: "faint", of: shareOf("unknown_passed") },
  ];
  const errors = [
    { name: "Likely", tone: "retrying", of: shareOf("estimated_errors_passed") },
    { name: "Known", tone: "failed", of: shareOf("errors_passed") },
  ];
  const row = (one) => [
    [String(one.below), " ", one.below === current && h("span.tag", "now")],
    percent(one.share_reviewed),
    ...[one.errors_caught, one.errors_passed, one.unknown_passed].map(number),
    one.estimated_errors_passed === null ? "Unknown" : number(Math.round(one.estimated_errors_passed)),
  ];
  const differs = (one, index) => one.below === current || one.reviewed !== thresholds[index - 1]?.reviewed;
  const columns = [
    "Below",
    ">To people",
    ">Errors caught",
    ">Known errors pass",
    ">Unknown pass",
    ">Likely errors pass",
  ];
  const known = `${number(right)} right and ${number(wrong)} wrong by people's word, ${number(unknown)} unknown`;
  return [
    h("p", `${pluralize(outputs, "output")}: ${known}`),
    notesView(found.notes),
    outputs > 0 && [
      h(".charts", chart("Share of outputs", work, found), chart("Errors that pass", errors, found)),
      h(".card.stacked", table("Thresholds", columns, thresholds.filter(differs).map(row))),
    ],
  ];
}

function advice() {
  const text = "See what each threshold of `review: {below: ...}` sends to people, and which errors it lets pass.";
  return h(".card", emptyState("stats", "Choose a team and an agent", text));
}

/** Draws `/calibrate?team=TEAM&agent=NAME`. */
export async function calibratePage({ root, signal }) {
  setTitle("Calibrate");
  const [filters, result] = [new Filters([CHOSEN_TEAM, AGENT, ...PERIOD]), h(".stack", loading())];
  let shown = filters.values();
  async function load() {
    const { team, agent, ...period } = filters.values();
    return team && agent ? get("/calibration", { team, agent, ...period }) : null;
  }
  const offer = ({ name, choices }, names) => filters.setChoices(name, [...choices, ...names.map((one) => [one, one])]);
  const offerAgents = latestOnly(
    async ({ team }) => (team ? (await get("/stats", { team })).agents.map(({ name }) => name) : []),
    (names) => offer(AGENT, names.sort()),
  );
  const update = keepCurrent(signal, {
    load,
    show: (found) => patch(result, [["result", found, () => (found ? h(".stack", calibration(found)) : advice())]]),
    fail: (error, retry) => patch(result, [["error", error.message, () => h(".card", errorState(error, retry))]]),
    interval: () => 5000,
    restFactor: 10,
  });
  fill(root, h("header.heading", h("h1", "Calibrate reviews")), filters.node, result);
  const teams = await get("/team-names");
  offer(
    CHOSEN_TEAM,
    teams.filter((name) => !name.startsWith("eval:")),
  );
  await Promise.all([offerAgents(shown), update()]);
  return () => {
    const [before, now] = [shown, filters.values()];
    shown = now;
    filters.refresh();
    if (now.team === before.team) return update();
    offerAgents(now).catch((error) => toast("warning", error.message));
    // The agent was one of the other team's.
    return now.agent && now.agent === before.agent
      ? navigate(currentUrlWith({ agent: null }), { replace: true })
      : update();
  };
}
