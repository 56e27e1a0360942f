// The details beside the tree: of the run, or of the task that the URL names.

import { get } from "../lib/api.js";
import { fill, h, isAtEnd, moveFocusTo, patch } from "../lib/dom.js";
import { latestOnly } from "../lib/live.js";
import { currentUrlWith, query } from "../lib/router.js";
import { changesView } from "../parts/changes.js";
import { tabs } from "../parts/controls.js";
import { notice, section } from "../parts/labels.js";
import { emptyState, errorState } from "../parts/states.js";
import { longText, valueView } from "../parts/value.js";
import { artifacts, shownArtifact } from "./artifacts.js";
import { conversation } from "./conversation.js";
import { Events } from "./events.js";
import { isGroup } from "./groups.js";
import { hintBox, takesHints } from "./hints.js";
import { traceable } from "./selection.js";
import { attempts, definition, taskHead } from "./task.js";
import { output, traceView } from "./why.js";
import { Writing } from "./writing.js";

const RUN_TABS = { output: "Output", input: "Input", artifacts: "Artifacts", events: "Events" };
const GROUP_TABS = { output: "Output", input: "Input", events: "Events" };
const TASK_TABS = {
  calls: "Conversation",
  output: "Output",
  input: "Input",
  attempts: "Attempts",
  definition: "Definition",
  events: "Events",
};

const changesTab = (changes) =>
  changes.files.length
    ? changesView(changes, (place) => currentUrlWith({ tab: "output", why: place }))
    : emptyState("file", "No changes", "No file has been changed.");

/** The pane's element is `node`, and `refresh` draws what the URL names into it. */
export class Pane {
  node = h("section.card.pane", { "aria-label": "Details" });
  #body = h(".scroll.stack", { tabindex: 0 });
  #cached = {};
  #viewKey;
  #wasOpen;
  #writing;

  constructor(view, signal) {
    this.view = view;
    this.refresh = latestOnly(
      (all) => this.#load(all),
      (loaded) => this.#draw(loaded),
      (error) =>
        fill(
          this.node,
          errorState(error, () => this.refresh(true)),
        ),
    );
    this.#writing = new Writing(view, signal, this.refresh);
    this.#keepEndInView();
  }

  /** A notice that appears above the pane makes it lower, which must not count as the reader's scrolling up. */
  #keepEndInView() {
    const body = this.#body;
    let height = 0;
    new ResizeObserver(() => {
      const lost = height - body.clientHeight;
      height = body.clientHeight;
      if (lost > 0 && this.#wasOpen && body.scrollTop > 0 && isAtEnd(body, lost)) body.scrollTop = body.scrollHeight;
    }).observe(body);
  }

  /** The run, or its task `key`. It may be large, so it is fetched again only if it can have changed. */
  async #runOrTask(key, all) {
    const { run, path, reader } = this.view;
    const cacheKey = JSON.stringify([key, run.revision, run.ended_at, reader.revealed]);
    const known = this.#cached;
    if (!all && known.cacheKey === cacheKey && (!key || known.value.ended_at)) return known.value;
    const value = await (key ? reader.get(`${path}/task`, { key }) : reader.get(path, { limit: 0 }));
    this.#cached = { cacheKey, value };
    return value;
  }

  async #load(all) {
    const { view } = this;
    const { task: key, tab: requestedTab, artifact } = query();
    const why = new URLSearchParams(location.search).getAll("why").filter(Boolean);
    const runOrTask = await this.#runOrTask(key, all);
    const own = key ? (isGroup(runOrTask) ? GROUP_TABS : TASK_TABS) : RUN_TABS;
    const labels = { ...own, ...(view.run.workdir && { changes: "Changes" }) };
    const tab = [requestedTab, artifact && "artifacts", ...Object.keys(labels)].find((one) =>
      Object.hasOwn(labels, one),
    );
    const viewKey = JSON.stringify([key, tab, why, artifact]);
    if (tab === "events" && this.events?.viewKey !== viewKey)
      this.events = Object.assign(new Events(view.path, key), { viewKey });
    if (tab === "events") await this.events.loadMore();
    const files = tab === "artifacts" ? await get(`${view.path}/artifacts`) : null;
    const changes = tab === "changes" ? await view.reader.get(`${view.path}/changes`, { key }) : null;
    return {
      key,
      labels,
      tab,
      viewKey,
      runOrTask,
      files,
      changes,
      why,
      artifact: files && shownArtifact(files, artifact),
    };
  }

  #draw(loaded) {
    const { key, labels, tab, viewKey, runOrTask, why, artifact } = loaded;
    const [isNewView, hadFocus] = [viewKey !== this.#viewKey, this.#body.contains(document.activeElement)];
    patch(this.node, [
      ...(key ? taskHead(this.view, runOrTask) : []),
      ["tabs", [tab, location.search], () => tabs(labels, tab)],
      ["body", null, () => this.#body],
      key && takesHints(runOrTask) && ["hint", key, () => hintBox(this.view, key)],
    ]);
    // The conversation of an open task is shown from its end, and stays there unless the reader scrolls up.
    const keepsToEnd = viewKey === this.#viewKey ? this.#wasOpen && isAtEnd(this.#body) : !runOrTask.ended_at;
    this.#wasOpen = !runOrTask.ended_at;
    this.#writing.follow(runOrTask.ended_at ? null : { key });
    if (isNewView) fill(this.#body);
    if (isNewView && !why.length) this.view.tree.highlight([]);
    this.#viewKey = viewKey;
    const trace = () => traceView(this.view, { key, artifact }, why);
    patch(this.#body, [
      why.length > 0 && ["trace", [runOrTask.ended_at, this.view.reader.revealed], trace],
      ...this.#entries(loaded),
    ]);
    if (isNewView && why.length) {
      moveFocusTo(this.#body.firstChild);
      this.#body.firstChild.scrollIntoView({ block: "nearest" });
    } else if (isNewView && hadFocus) moveFocusTo(this.#body);
    if (keepsToEnd && tab === "calls" && !why.length) this.#body.scrollTop = this.#body.scrollHeight;
  }

  #entries({ key, tab, runOrTask, files, changes, why, artifact }) {
    const { view } = this;
    const { revealed } = view.reader;
    if (tab === "events") return this.events.entries(() => this.refresh());
    if (runOrTask.forgotten)
      return [["gone", null, () => emptyState("shield", "Forgotten", "Its content was erased. Its events remain.")]];
    if (tab === "calls") return conversation(view, runOrTask, this.#writing.node);
    if (tab === "attempts") return [[tab, [runOrTask.attempts, runOrTask.traceback], () => attempts(runOrTask)]];
    if (tab === "definition") return [[tab, runOrTask.definition, () => definition(runOrTask)]];
    if (tab === "input") return [[tab, runOrTask.input, (value) => traceable(h("", valueView(value)))]];
    if (tab === "changes") return [[tab, changes, changesTab]];
    if (tab === "artifacts") return [[tab, [files, revealed], () => artifacts(view, files, artifact, why[0])]];
    return [
      !runOrTask.ended_at && ["writing", null, () => this.#writing.node],
      [
        tab,
        [runOrTask.ended_at, runOrTask.status, runOrTask.error, revealed],
        () => this.#outcome(runOrTask, key, why[0]),
      ],
    ];
  }

  #outcome(runOrTask, key, why) {
    const { status, error, traceback, ended_at } = runOrTask;
    if (!ended_at) return emptyState("pending", "No output yet", "It appears here as soon as the work is done.");
    if (!key && status === "cancelled")
      return emptyState("file", "No output", "The tasks that had finished keep theirs.");
    if (runOrTask.output == null && status !== "succeeded") {
      return h(
        ".stack",
        notice(status, "warning", longText(error ?? "It ended with no output.")),
        traceback && section("Traceback", h("pre", { tabindex: 0 }, traceback)),
      );
    }
    return output(this.view, runOrTask.output, key, why);
  }
}
