// One run: its tree of tasks beside the details of the run itself, or of the task that the URL names.

import { get, MaskedReader, runPath } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { latestOnly, poll } from "../lib/live.js";
import { navigate, query, setTitle } from "../lib/router.js";
import { loading, retryOnReconnect } from "../parts/states.js";
import { explanation } from "../run/explanation.js";
import { header } from "../run/header.js";
import { Pane } from "../run/pane.js";
import { offerTracing } from "../run/selection.js";
import { Tree } from "../run/tree.js";

const EXPLAIN_EVERY = 3000;

/** Draws `/runs/ID`. */
export async function runPage({ root, name, signal }) {
  const loadSummary = () => get(runPath(name), { content: false });
  const run = await loadSummary();
  if (signal.aborted) return;
  // The URL may name the run as `last`, or by a trace id.
  if (run.run_id !== name) return navigate(runPath(run.run_id) + location.search, { replace: true });

  /** What the parts of this page share. After an action, they call `view.refresh(true)` to load everything again. */
  const view = { run, path: runPath(name), reader: new MaskedReader() };
  const [head, banner, tree] = [h(".run-head"), h(".explanation"), new Tree(view)];
  view.tree = tree;
  const pane = new Pane(view, signal);
  let lastExplained = {};

  /** Whether all of the page was drawn from `view.run`. It is not while a refresh is under way, or after one failed. */
  let isCurrent = false;

  const explain = latestOnly(
    () => get(`${view.path}/explain`),
    (answer) => patch(banner, [["explanation", answer, () => explanation(view, answer)]]),
    (error) => {
      fill(banner, h("p.muted", `This run could not be explained: ${error.message}`));
      retryOnReconnect(banner.firstChild, explain);
    },
  );

  const show = async ([run, afterAction]) => {
    const changed = afterAction || !isCurrent || JSON.stringify(run) !== JSON.stringify(view.run);
    // A task that has ended is not fetched again, unless someone may have marked it as wrong.
    const all = afterAction || run.counts.failed !== view.run.counts.failed;
    if (run.revision !== view.run.revision) tree.reset();
    view.run = run;
    patch(head, header(view));
    if (!changed && run.ended_at) return;
    isCurrent = false;
    await tree.refresh(all);
    if (afterAction) tree.scrollToSelected();
    await pane.refresh(all);
    isCurrent = true;
    if (afterAction || run.ended_at || run.status !== lastExplained.status || Date.now() > lastExplained.until) {
      const [startedAt, current] = [Date.now(), { status: run.status }];
      lastExplained = current;
      // Explaining a wide run takes seconds, so the next request waits 20 times as long as this one took.
      explain().then(() => {
        current.until = Date.now() + Math.min(Math.max(EXPLAIN_EVERY, 20 * (Date.now() - startedAt)), 60_000);
      });
    }
  };
  const update = latestOnly(async (afterAction) => [await loadSummary(), afterAction], show);
  view.refresh = poll(signal, () => (view.run.ended_at ? 5000 : 1000), update);

  setTitle(name);
  root.classList.add("run");
  fill(root, head, banner, h(".split", tree.node, fill(pane.node, loading())));
  offerTracing(view, pane.node, signal);
  let task = query().task;
  await show([run, true]);

  return async () => {
    const taskChanged = task !== query().task;
    task = query().task;
    await Promise.all([tree.followUrl(), pane.refresh()]);
    if (taskChanged && !tree.node.contains(document.activeElement)) tree.scrollToSelected();
    if (taskChanged && matchMedia("(max-width: 900px)").matches) pane.node.scrollIntoView();
  };
}
