// The list of evals, and each one's report.

import { caseView } from "../evals/case.js";
import { evalPath, reportView } from "../evals/report.js";
import { get, hasRole, MaskedReader, runPath } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { ago, dollars, NONE, number } from "../lib/format.js";
import { keepCurrent, poll } from "../lib/live.js";
import { query, setTitle } from "../lib/router.js";
import { button, pageOffset, pager, table } from "../parts/controls.js";
import { relativeTime, statusPill } from "../parts/labels.js";
import { emptyState, errorState, loading } from "../parts/states.js";

const PAGE = 50;
const ENDED = ["succeeded", "failed", "timed_out", "cancelled"];

async function listPage({ root, signal }) {
  setTitle("Evals");
  const results = h(".stack", loading());
  const row = (one) => [
    h("a", { href: evalPath(one.run_id) }, one.run_id),
    one.team,
    one.agent ?? "Whole runs",
    statusPill(one.status),
    number(one.cases),
    one.usage.usd ? dollars(one.usage.usd) : NONE,
    relativeTime(one.created_at),
  ];
  const columns = ["Eval", "Team", "Agent", "Status", ">Cases", ">Cost", "Started"];
  const advice = "`retinue eval TEAM --agent NAME --model MODEL` tries another model on recorded work.";
  const list = (evals) =>
    h(
      ".card.stacked",
      evals.length ? table("Evals", columns, evals.slice(0, PAGE).map(row)) : emptyState("shield", "No evals", advice),
    );
  const calibrate = h("a.button", { href: "/calibrate" }, "Calibrate reviews");
  fill(root, h("header.heading", h("h1.grow", "Evals"), calibrate), results);
  await keepCurrent(signal, {
    load: () => get("/evals", { limit: PAGE + 1, offset: pageOffset(PAGE) }),
    show: (evals) =>
      patch(results, [
        ["list", [evals, evals.map((one) => ago(one.created_at))], () => list(evals)],
        ["pages", evals.length > PAGE, pager],
      ]),
    fail: (error, retry) => fill(results, h(".card", errorState(error, retry))),
    interval: () => 5000,
  })();
}

async function reportPage({ root, name, signal }) {
  setTitle(name, "Evals");
  root.classList.add("eval");
  const reader = new MaskedReader();
  let [isOpen, drawn, newest] = [true, null, 0];
  function toggleReveal() {
    reader.revealed = !reader.revealed;
    return draw();
  }
  async function draw() {
    const [asked, caseNumber] = [++newest, query().case];
    const found = await (caseNumber
      ? reader.get(`${evalPath(name)}/cases/${encodeURIComponent(caseNumber)}`)
      : reader.get(evalPath(name), { limit: PAGE, offset: pageOffset(PAGE) }));
    const signature = JSON.stringify([found, reader.revealed]);
    if (asked !== newest || signature === drawn) return;
    drawn = signature;
    isOpen = caseNumber ? found.trials.some(({ outcome }) => outcome === "unfinished") : !ENDED.includes(found.status);
    const heading = h(
      "header.heading",
      h("h1.clip", caseNumber ? h("a", { href: evalPath(found.run_id) }, found.run_id) : found.run_id),
      h("span.grow", found.status && statusPill(found.status)),
      hasRole("operator") && button("eye", reader.revealed ? "Mask again" : "Reveal masked text", toggleReveal),
      h("a.button", { href: runPath(found.run_id) }, "Open the run"),
    );
    const more = () => pager(pageOffset(PAGE) + PAGE < found.notable_count);
    fill(root, heading, caseNumber ? caseView(found) : [reportView(found), more()]);
  }
  await draw();
  poll(
    signal,
    () => 2000,
    () => isOpen && draw(),
  );
}

/** Draws `/evals`, `/evals/RUN` and `/evals/RUN?case=NUMBER`. */
export const evalsPage = (page) => (page.name ? reportPage(page) : listPage(page));
