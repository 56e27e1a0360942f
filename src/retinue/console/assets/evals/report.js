// An eval's candidates beside their baseline, and the trials that deserve a look.

import { withQuery } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { humanize, NONE, number, oneLine, pluralize } from "../lib/format.js";
import { table } from "../parts/controls.js";
import { withInlineCode } from "../parts/labels.js";

const TONES = {
  better: "succeeded",
  improvement: "succeeded",
  passed: "succeeded",
  worse: "failed",
  regression: "failed",
  failed: "failed",
  diverged: "retrying",
  "too few cases to tell": "retrying",
};
const LABELS = { expected: "with an expected output", avoid: "with one to avoid", neither: "with no verdict" };

/** An eval's path, both as a page and under `/api`. */
export const evalPath = (runId) => `/evals/${encodeURIComponent(runId)}`;

/** An outcome or a finding, in its colour. */
export const verdictPill = (word) => h("span.pill", { "data-status": TONES[word] ?? "skipped" }, humanize(word));

/** Remarks from the server. */
export const notesView = (notes) => notes.map((note) => h("p.muted", withInlineCode(note)));

const share = (value) => `${(100 * value).toFixed(1)}%`;
const points = (value) => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(1)}`;
const orNone = (value, format) => (value == null ? NONE : format(value));

function figures({ baseline, candidates, scorers }) {
  const sides = baseline && candidates[0].difference ? [baseline, ...candidates] : candidates;
  const rare = ["same", "changed", "errors", "unfinished"].filter((name) => sides.some((side) => side[name]));
  const counts = ["passed", "failed", "diverged", ...rare];
  const named = scorers.filter(({ kind }) => kind !== "equals");
  const columns = [
    "Score",
    ...counts.map(humanize),
    ...named.map(({ name, model_labelled }) => (model_labelled ? `${name} (model-labelled)` : name)),
    "Tokens",
    "Cost",
    "Model time",
  ];
  const row = (side, index) => [
    [h("b", side.name), " ", baseline && !index && h("span.tag", "baseline")],
    h("b", orNone(side.score, share)),
    ...counts.map((name) => number(side[name])),
    ...named.map(({ name }) => orNone(side.scores[name], (value) => value.toFixed(2))),
    orNone(side.tokens, (value) => number(Math.round(value))),
    orNone(side.usd, (value) => `$${value.toFixed(5)}`),
    orNone(side.seconds, (value) => `${value.toFixed(2)} s`),
  ];
  return h(".card.stacked", table("Candidates", ["Candidate", ...columns.map((name) => `>${name}`)], sides.map(row)));
}

/** The interval as a bar around a line for no difference. `reach` is the difference at either edge. */
function intervalBar({ mean, interval, finding }, reach) {
  const x = (value) => `${50 + (48 * Math.max(Math.min(value, reach), -reach)) / reach}%`;
  return svg(
    "svg.interval",
    { height: 24, "aria-hidden": true, "data-status": TONES[finding] ?? "chart" },
    svg("line.zero", { x1: "50%", x2: "50%", y1: 0, y2: 24 }),
    svg("line.span", { x1: x(interval[0]), x2: x(interval[1]), y1: 12, y2: 12 }),
    svg("circle.mark", { cx: x(mean), cy: 12, r: 6 }),
  );
}

function differences({ baseline, candidates }) {
  const compared = candidates.filter(({ difference }) => difference);
  const ends = compared.flatMap(({ difference }) => difference.interval ?? []);
  const reach = Math.min(Math.max(0.1, ...ends.map(Math.abs)), 1);
  const card = ({ name, difference }) => {
    const { mean, interval, pairs, better, worse, finding } = difference;
    const span = interval ? ` (95% interval ${interval.map(points).join(" to ")})` : "";
    const text = pairs
      ? `${points(mean)} points${span} over ${pluralize(pairs, "case")}: better on ${better}, worse on ${worse}`
      : "No case has a score from both.";
    return h(
      "section.card.difference",
      h(".row.wrap", h("h3.grow", `${name} against ${baseline.name}`), verdictPill(finding)),
      interval && intervalBar(difference, reach),
      h("p.muted", text),
    );
  };
  return compared.length > 0 && h(".charts", compared.map(card));
}

function whatHappened({ diverged, error, outcome, scores, reasons, changes }) {
  if (diverged)
    return diverged.tool ? `Left the record: ${diverged.tool} ${oneLine(diverged.arguments)}` : diverged.message;
  if (error || outcome === "passed") return error ?? "It passes now.";
  const low = Object.keys(scores).filter((name) => scores[name] < 0.5);
  const said = low.filter((name) => reasons[name]).map((name) => `${name}: ${reasons[name]}`);
  const changed = changes.map(({ where, wanted, got }) => `${where && `${where}: `}${wanted} → ${got}`);
  return (said.length ? said : changed).join("; ") || `It fails ${low.join(", ")}.`;
}

function notable({ run_id, notable: trials, notable_count }) {
  const row = (trial) => [
    h("a", { href: withQuery(evalPath(run_id), { case: trial.case }) }, trial.name),
    trial.candidate,
    verdictPill(trial.change ?? trial.outcome),
    whatHappened(trial).slice(0, 200),
  ];
  return [
    h("h2", notable_count ? `${pluralize(notable_count, "trial")} to look at` : "No trial has failed or changed"),
    trials.length > 0 &&
      h(".card.stacked.notable", table("Trials", ["Case", "Candidate", "Outcome", "What"], trials.map(row))),
  ];
}

/** The whole report. */
export function reportView(report) {
  const { agent, team, cases, labels, repeat } = report;
  const kinds = Object.entries(LABELS)
    .filter(([name]) => labels[name])
    .map(([name, text]) => `${number(labels[name])} ${text}`);
  const times = repeat > 1 ? `, each tried ${repeat} times` : "";
  return [
    h(
      "p",
      h("b", agent ? `${agent} of ${team}` : team),
      ` on ${pluralize(cases, "case")}: ${kinds.join(", ")}${times}`,
    ),
    figures(report),
    notesView(["Tokens, cost and time are those of an average trial.", ...report.notes]),
    differences(report),
    notable(report),
  ];
}
