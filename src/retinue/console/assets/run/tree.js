// The tree of tasks, each with its row of the waterfall. With a filter, it lists the matches instead.

import { get, now } from "../lib/api.js";
import { h, patch, setStyle } from "../lib/dom.js";
import { elapsed, number, words } from "../lib/format.js";
import { go, here, query } from "../lib/router.js";
import { filter } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { STATUSES, statusIcon } from "../parts/labels.js";
import { toast } from "../parts/states.js";
import { Levels, PAGE } from "./levels.js";
import { axis, legend, runBar, taskBars, ticks } from "./waterfall.js";

const MOST_MATCHES = 1000;
const filters = () => ({ text: query().find, status: query().status });
const isFiltered = () => Object.values(filters()).some(Boolean);

export class Tree {
  #rows = h(".rows", { role: "tree", "aria-label": "Tasks", onkeydown: (event) => this.#onKey(event) });
  #axis = h(".line.scale", { "aria-hidden": true });
  #matches = { limit: PAGE, tasks: [] };
  #lit = new Map();

  constructor(view) {
    this.view = view;
    this.forget();
    const statuses = [["", "Any status"], ...STATUSES.map((one) => [one, words(one)])];
    const tools = h(".filters", filter("find", "Find a task"), filter("status", "Status of tasks", statuses));
    this.node = h(
      "section.card.tree",
      { "aria-label": "Tasks" },
      tools,
      h(".scroll", this.#axis, this.#rows),
      legend(),
    );
  }

  forget() {
    this.levels = new Levels(this.view.path);
  }

  async refresh(all) {
    await (isFiltered() ? this.#search() : this.levels.refresh(all));
    await this.#uncover([query().task]);
    if (all) this.scrollToSelected();
  }

  /** After a change of the URL. */
  async follow() {
    const changed = JSON.stringify(filters()) !== (this.#matches.asked ?? "{}");
    if (changed) this.#matches = { limit: PAGE, tasks: [] };
    await this.#attempt(changed ? this.refresh() : this.#uncover([query().task]));
  }

  /** Lights up the tasks on a path, given from the output back to the source. */
  async light(keys) {
    this.#lit = new Map(keys.map((key) => [key, key === keys.at(-1) ? "source" : "path"]));
    await this.#uncover(keys);
  }

  scrollToSelected() {
    const [row, area] = [this.#rows.querySelector("[aria-selected=true]"), this.#rows.parentNode];
    const top = row?.offsetTop - area.scrollTop;
    if (top < 0 || top > area.clientHeight - 40) area.scrollTop = row.offsetTop - area.clientHeight / 2;
  }

  async #search() {
    const matches = this.#matches;
    matches.asked = JSON.stringify(filters());
    matches.tasks = await get(`${this.view.path}/tasks`, { ...filters(), limit: matches.limit });
  }

  async #uncover(keys) {
    for (const key of isFiltered() ? [] : keys.filter(Boolean)) {
      await this.levels.uncover(key).catch(() => {}); // the pane says that there is no such task
    }
    this.#draw();
  }

  #attempt(work) {
    return work.then(
      () => this.#draw(),
      (error) => toast("warning", error.message),
    );
  }

  #listed() {
    if (!isFiltered()) return this.levels.rows();
    const { tasks, limit } = this.#matches;
    const more = tasks.length === limit && limit < MOST_MATCHES ? [{ more: "", depth: 1 }] : [];
    return [...tasks.map((task) => ({ task, label: task.key, depth: 1, unfolded: null })), ...more];
  }

  #draw() {
    const { run } = this.view;
    const origin = Date.parse(run.started_at ?? run.created_at);
    const span = Math.max((run.ended_at ? Date.parse(run.ended_at) : now()) - origin, 10);
    setStyle(this.node, { "--now": span });
    this.node.classList.toggle("tracing", this.#lit.size > 0);
    const marks = ticks(span, Math.max(Math.floor(this.node.clientWidth / 115), 2));
    patch(this.#axis, [
      ["name", null, () => h("span", "Task")],
      ["axis", marks, axis],
      ["time", null, () => h("span.figure", "Time")],
    ]);

    const rows = this.#listed();
    const chosen = rows.some(({ task }) => task && task.key === query().task) ? query().task : "";
    const dress = (row, key) => ({
      ...row,
      origin,
      time: elapsed(row.task),
      selected: key === chosen,
      lit: this.#lit.get(key),
    });
    const whole = { task: { ...run, key: "" }, label: run.team, depth: 0, unfolded: null };
    const none = isFiltered()
      ? "No task matches."
      : run.ended_at
        ? "This run had no tasks."
        : "No task has been created yet.";
    patch(this.#rows, [
      ...[whole, ...rows].map((row) =>
        row.task
          ? [`task ${row.task.key}`, dress(row, row.task.key), (data) => this.#row(data)]
          : [`more ${row.more}`, row, () => this.#more(row)],
      ),
      !rows.length && ["none", none, () => h("p.muted.nothing", { role: "none" }, none)],
    ]);
  }

  #row({ task, label, depth, unfolded, origin, time, selected, lit }) {
    const twist = (event) => (event.stopPropagation(), this.#attempt(this.levels.fold(task.key, !unfolded)));
    const onclick = () =>
      go(here({ task: task.key, tab: task.key && query().task ? query().tab : null, why: null, artifact: null }));
    const state = {
      "aria-level": depth + 1,
      "aria-selected": selected,
      "aria-expanded": unfolded,
      tabindex: selected ? 0 : -1,
    };
    return h(
      ".line",
      { role: "treeitem", ...state, "data-key": task.key, "data-lit": lit, onclick },
      h(
        ".label",
        { style: { "--depth": depth } },
        depth > 0 && (unfolded == null ? h("span.twist") : h("span.twist", { onclick: twist }, icon("right"))),
        statusIcon(task.status),
        h(
          "span.clip",
          { title: task.key || null },
          h("b", label),
          depth > 0 && !label.startsWith(task.agent) && h("span.muted", ` ${task.agent}`),
        ),
        task.retry_count > 0 && h("span.tag", { title: "Retries" }, icon("again"), task.retry_count),
        lit && h("span.tag.lit", lit === "source" ? "source" : "on the path"),
      ),
      h(".track", { "aria-hidden": true }, depth ? taskBars(task, origin) : runBar(task, origin)),
      h("span.figure.muted", task.reused ? "reused" : time),
    );
  }

  #more({ more, depth, left }) {
    const next = () => (isFiltered() ? ((this.#matches.limit += PAGE), this.#search()) : this.levels.more(more));
    const label = h(
      ".label",
      { style: { "--depth": depth } },
      h("span.twist"),
      left ? `Show more (${number(left)} left)` : "Show more",
    );
    return h(
      ".line.more",
      { role: "treeitem", "aria-level": depth + 1, tabindex: -1, onclick: () => this.#attempt(next()) },
      label,
    );
  }

  #onKey(event) {
    const row = event.target.closest(".line");
    const all = [...this.#rows.querySelectorAll(".line")];
    const [place, twist] = [all.indexOf(row), () => row.querySelector(".twist").click()];
    const parent = () => all.slice(0, place).findLast((one) => +one.ariaLevel < +row.ariaLevel);
    const act = {
      ArrowDown: () => all[place + 1]?.focus(),
      ArrowUp: () => all[place - 1]?.focus(),
      Home: () => all[0].focus(),
      End: () => all.at(-1).focus(),
      ArrowRight: () => (row.ariaExpanded === "false" ? twist() : row.ariaExpanded && all[place + 1]?.focus()),
      ArrowLeft: () => (row.ariaExpanded === "true" ? twist() : parent()?.focus()),
      Enter: () => row.click(),
      " ": () => row.click(),
    }[event.key];
    if (!act || event.altKey || event.metaKey) return;
    event.preventDefault();
    act();
  }
}
