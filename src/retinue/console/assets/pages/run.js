// One run: its tree of tasks beside the details of the run itself, or of the task that the URL names.

import { Lens, get, runPath } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { latest, poll } from "../lib/live.js";
import { go, query, setTitle } from "../lib/router.js";
import { refreshFilters } from "../parts/controls.js";
import { loading } from "../parts/states.js";
import { header } from "../run/header.js";
import { Pane } from "../run/pane.js";
import { Tree } from "../run/tree.js";
import { verdict } from "../run/verdict.js";
import { offerTracing } from "../run/why.js";

const EXPLAIN_EVERY = 3000;

export default async function ({ root, name, signal }) {
  const glance = () => get(runPath(name), { content: false });
  const run = await glance();
  if (signal.aborted) return;
  if (run.run_id !== name) return go(runPath(run.run_id) + location.search, { replace: true }); // `last`, or a trace id

  /** What the parts of this page share. `refresh(true)` is for after an action. */
  const view = { run, path: runPath(name), lens: new Lens() };
  const [head, banner, tree] = [h(".run-head"), h(".verdict"), (view.tree = new Tree(view))];
  const pane = new Pane(view);
  let explained = {};

  const explain = latest(
    () => get(`${view.path}/explain`),
    (answer) => patch(banner, [["verdict", answer, () => verdict(view, answer)]]),
    (error) => fill(banner, h("p.muted", `This run could not be explained: ${error.message}`)),
  );

  const show = async ([run, acted]) => {
    const changed = acted || JSON.stringify(run) !== JSON.stringify(view.run);
    if (run.revision !== view.run.revision) tree.forget();
    view.run = run;
    patch(head, header(view));
    if (!changed && run.ended_at) return;
    await tree.refresh(acted);
    await pane.refresh(acted);
    if (acted || run.status !== explained.status || Date.now() > explained.until) {
      const [began, mine] = [Date.now(), (explained = { status: run.status })];
      // Explaining a wide run takes seconds, so it is done that much less often.
      explain().then(() => (mine.until = Date.now() + Math.max(EXPLAIN_EVERY, 20 * (Date.now() - began))));
    }
  };
  const update = latest(async (acted) => [await glance(), acted], show);
  view.refresh = poll(signal, () => (view.run.ended_at ? 5000 : 1000), update);

  setTitle(name);
  root.classList.add("run");
  fill(root, head, banner, h(".split", tree.node, fill(pane.node, loading())));
  offerTracing(pane.node, signal);
  let task = query().task;
  await show([run, true]);

  return async () => {
    refreshFilters(root);
    const moved = task !== (task = query().task);
    await Promise.all([tree.follow(), pane.refresh()]);
    if (moved && !tree.node.contains(document.activeElement)) tree.scrollToSelected();
    if (moved && matchMedia("(max-width: 900px)").matches) pane.node.scrollIntoView();
  };
}
