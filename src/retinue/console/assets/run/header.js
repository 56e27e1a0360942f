// The top of a run's page: its name, status, figures and actions.

import { hasRole, runPath, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, cachedShare, dollars, elapsed, humanize, number, tokens } from "../lib/format.js";
import { button, menu } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { facts, failedTasks, labelLinks, relativeTime, STATUSES, statusIcon, statusPill } from "../parts/labels.js";
import { cancel, controlRun, fork, rerun } from "./actions.js";
import { sendMessage } from "./messages.js";
import { verify } from "./verify.js";

const FORKS_SHOWN = 3;

function actions(view) {
  const { run, reader } = view;
  const [operator, open] = [hasRole("operator"), !run.ended_at];
  const mayRunAgain = operator && !run.is_wrapped;
  const toggleReveal = () => {
    reader.revealed = !reader.revealed;
    return view.refresh(true);
  };
  const pair = run.forked_from ? { a: run.forked_from, b: run.run_id } : { a: run.run_id };
  return h(
    ".row.actions",
    reader.revealed && button("eye", "Mask again", toggleReveal),
    operator && open && run.status !== "paused" && button("pause", "Pause", () => controlRun(view, "pause")),
    operator && run.status === "paused" && button("play", "Resume", () => controlRun(view, "resume"), "primary"),
    operator && open && button("cancelled", "Cancel", () => cancel(view)),
    mayRunAgain && !open && button("again", "Rerun", () => rerun(view), run.status === "succeeded" ? "" : "primary"),
    mayRunAgain && button("fork", "Fork", () => fork(view)),
    run.temporal_web &&
      h("a.button", { href: run.temporal_web, target: "_blank", rel: "noreferrer" }, "Temporal", icon("away")),
    menu(
      "More actions",
      icon("more"),
      h(
        "a.button",
        { href: withQuery("/diff", pair) },
        icon("diff"),
        run.forked_from ? "Compare with its origin" : "Compare with another",
      ),
      operator && open && button("inbox", "Send a message", () => sendMessage(view)),
      button("shield", "Verify the record", () => verify(view)),
      operator && !reader.revealed && button("eye", "Reveal masked text", toggleReveal),
    ),
  );
}

function forkLinks({ run_id, forks }) {
  const links = forks.slice(0, FORKS_SHOWN).map((id) => h("a", { href: runPath(id) }, id));
  if (forks.length > FORKS_SHOWN)
    links.push(h("a", { href: withQuery("/runs", { forked_from: run_id }) }, "all forks"));
  return links.length > 0 && links.map((link, index) => [index > 0 && ", ", link]);
}

function figures(run) {
  const count = (status) =>
    h("span.tally", { title: humanize(status) }, statusIcon(status), number(run.counts[status]));
  const tallies = STATUSES.filter((status) => run.counts[status]).map(count);
  return facts({
    Team: h("a", { href: withQuery("/runs", { team: run.team }) }, run.team),
    Started: relativeTime(run.started_at ?? run.created_at),
    Time: elapsed(run),
    Tasks: tallies.length ? tallies : "0",
    Tokens: tokens(run.usage),
    "Input cached": cachedShare(run.usage),
    Cost: dollars(run.usage.usd),
    "Model given": [run.model, ...Object.entries(run.models).map((pair) => pair.join(": "))].filter(Boolean).join(", "),
    Revision: run.revision > 1 && String(run.revision),
    "Forked from": run.forked_from && h("a", { href: runPath(run.forked_from) }, run.forked_from),
    Forks: forkLinks(run),
    Labels: Object.keys(run.labels).length > 0 && h(".labels", labelLinks(run)),
    Schedule: run.schedule,
    Thread: run.thread && h("a", { href: withQuery("/runs", { thread: run.thread }) }, run.thread),
  });
}

/** The header, as entries for `patch`. */
export function header(view) {
  const { run, reader } = view;
  const title = () => h(".title", h("h1", run.run_id), statusPill(run.status), failedTasks(run));
  return [
    ["title", [run.status, run.failed_tasks], title],
    ["actions", [!run.ended_at, ["paused", "succeeded"].indexOf(run.status), reader.revealed], () => actions(view)],
    ["figures", [run, elapsed(run), ago(run.created_at)], () => figures(run)],
  ];
}
