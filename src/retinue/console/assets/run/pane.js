// The details beside the tree: of the run, or of the task that the URL names.

import { get } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { latest } from "../lib/live.js";
import { query } from "../lib/router.js";
import { tabs } from "../parts/controls.js";
import { notice, section } from "../parts/labels.js";
import { empty, failure } from "../parts/states.js";
import { longText, valueView } from "../parts/value.js";
import { artifacts } from "./artifacts.js";
import { conversation } from "./conversation.js";
import { Events } from "./events.js";
import { attempts, definition, taskHead } from "./task.js";
import { output } from "./why.js";

const RUN_TABS = { output: "Output", input: "Input", artifacts: "Artifacts", events: "Events" };
const TASK_TABS = {
  calls: "Conversation",
  output: "Output",
  input: "Input",
  attempts: "Attempts",
  definition: "Definition",
  events: "Events",
};

export class Pane {
  node = h("section.card.pane", { "aria-label": "Details" });
  #body = h(".scroll.stack", { tabindex: 0 });
  #content = {};
  #place;

  constructor(view) {
    this.view = view;
    this.refresh = latest(
      (all) => this.#load(all),
      (loaded) => this.#draw(loaded),
      (error) => fill(this.node, failure(error, this.refresh)),
    );
  }

  /** It may be large, so it is fetched again only if it can have changed. */
  async #subject(key, all) {
    const { run, path, lens } = this.view;
    const stage = JSON.stringify([key, run.revision, run.ended_at, lens.revealed]);
    const known = this.#content;
    if (!all && known.stage === stage && (!key || known.value.ended_at)) return known.value;
    const value = await (key ? lens.get(`${path}/task`, { key }) : lens.get(path, { limit: 0 }));
    this.#content = { stage, value };
    return value;
  }

  async #load(all) {
    const { view } = this;
    const { task: key, tab: asked, why, artifact } = query();
    const labels = key ? TASK_TABS : RUN_TABS;
    const tab = Object.hasOwn(labels, asked) ? asked : Object.keys(labels)[0];
    const place = JSON.stringify([key, tab, why, artifact]);
    const subject = await this.#subject(key, all);
    if (tab === "events" && this.events?.place !== place)
      this.events = Object.assign(new Events(view.path, key), { place });
    if (tab === "events") await this.events.readOn();
    const files = tab === "artifacts" ? await get(`${view.path}/artifacts`) : null;
    return { key, labels, tab, place, subject, files, why, artifact };
  }

  #draw(loaded) {
    const { key, labels, tab, place, subject, why } = loaded;
    patch(this.node, [
      ...(key ? taskHead(this.view, subject) : []),
      ["tabs", [tab, location.search], () => tabs(labels, tab)],
      ["body", null, () => this.#body],
    ]);
    if (place !== this.#place) fill(this.#body);
    if (place !== this.#place && !why) this.view.tree.light([]);
    this.#place = place;
    patch(this.#body, this.#entries(loaded));
  }

  #entries({ key, tab, subject, files, why, artifact }) {
    const { view } = this;
    const { revealed } = view.lens;
    if (tab === "events") return this.events.entries(() => this.refresh());
    if (subject.forgotten)
      return [["gone", null, () => empty("shield", "Forgotten", "Its content was erased. Its events remain.")]];
    if (tab === "calls") return conversation(view, subject);
    if (tab === "attempts") return [[tab, [subject.attempts, subject.traceback], () => attempts(subject)]];
    if (tab === "definition") return [[tab, subject.definition, () => definition(subject)]];
    if (tab === "input") return [[tab, subject.input, (value) => h("", valueView(value))]];
    if (tab === "artifacts") return [[tab, [files, revealed], () => artifacts(view, files, artifact)]];
    return [[tab, [subject.ended_at, subject.status, subject.error, revealed], () => this.#outcome(subject, key, why)]];
  }

  #outcome(subject, key, why) {
    const { status, error, traceback, ended_at } = subject;
    if (!ended_at) return empty("pending", "No output yet", "It appears here as soon as the work is done.");
    if (subject.output == null && status !== "succeeded") {
      return h(
        ".stack",
        notice(status, "warning", longText(error ?? "It ended with no output.")),
        traceback && section("Traceback", h("pre", traceback)),
      );
    }
    return output(this.view, subject.output, key, why);
  }
}
