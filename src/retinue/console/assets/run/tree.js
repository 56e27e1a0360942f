// The tree of tasks, each with its row of the waterfall. With a filter, it lists the matches instead.

import { get, now } from "../lib/api.js";
import { h, patch, setStyle } from "../lib/dom.js";
import { elapsed, humanize, number } from "../lib/format.js";
import { currentUrlWith, navigate, query } from "../lib/router.js";
import { Filters } from "../parts/filters.js";
import { icon } from "../parts/icons.js";
import { STATUSES, statusIcon } from "../parts/labels.js";
import { toast } from "../parts/states.js";
import { Levels, PAGE } from "./levels.js";
import { axis, legend, runBar, taskBars, ticks } from "./waterfall.js";

const MAX_MATCHES = 1000;
const FILTERS = [
  { name: "find", label: "Text", search: "Find a task" },
  {
    name: "status",
    label: "Status of tasks",
    choices: [["", "Any status"], ...STATUSES.map((one) => [one, humanize(one)])],
  },
];
const filters = () => ({ text: query().find, status: query().status });
const isFiltered = () => Object.values(filters()).some(Boolean);

/** The tree's element is `node`. `view` is what the parts of a run's page share. */
export class Tree {
  #rows = h(".rows", { role: "tree", "aria-label": "Tasks", onkeydown: (event) => this.#onKey(event) });
  #axis = h(".line.scale", { "aria-hidden": true });
  #matches = { limit: PAGE, tasks: [] };
  #filters = new Filters(FILTERS);
  #traceRoles = new Map();

  constructor(view) {
    this.view = view;
    this.reset();
    this.node = h(
      "section.card.tree",
      { "aria-label": "Tasks" },
      this.#filters.node,
      h(".scroll", this.#axis, this.#rows),
      legend(),
    );
  }

  /** Drops the loaded tasks, as a rerun has replaced them. */
  reset() {
    this.levels = new Levels(this.view.path);
  }

  /** Fetches again what can still change, or with `all` everything that is shown, and draws it. */
  async refresh(all) {
    await (isFiltered() ? this.#search() : this.levels.refresh(all));
    await this.#expandTo([query().task]);
  }

  /** Applies the filters and the selected task that the URL now names. */
  async followUrl() {
    this.#filters.refresh();
    const changed = JSON.stringify(filters()) !== (this.#matches.filtersUsed ?? "{}");
    if (changed) this.#matches = { limit: PAGE, tasks: [] };
    await this.#drawAfter(changed ? this.refresh() : this.#expandTo([query().task]));
  }

  /** Highlights the tasks on a traced path, given from the output back to the source. */
  async highlight(keys) {
    this.#traceRoles = new Map(keys.map((key) => [key, key === keys.at(-1) ? "source" : "path"]));
    await this.#expandTo(keys);
  }

  /** Scrolls the selected task into view, if it is not there already. */
  scrollToSelected() {
    const [row, area] = [this.#rows.querySelector("[aria-selected=true]"), this.#rows.parentNode];
    const top = row?.offsetTop - area.scrollTop;
    if (top < 0 || top > area.clientHeight - 40) area.scrollTop = row.offsetTop - area.clientHeight / 2;
  }

  async #search() {
    const matches = this.#matches;
    matches.filtersUsed = JSON.stringify(filters());
    matches.tasks = await get(`${this.view.path}/tasks`, { ...filters(), limit: matches.limit });
  }

  async #expandTo(keys) {
    for (const key of isFiltered() ? [] : keys.filter(Boolean)) {
      await this.levels.expandTo(key).catch(() => {}); // the pane says that there is no such task
    }
    this.#draw();
  }

  #drawAfter(work) {
    return work.then(
      () => this.#draw(),
      (error) => toast("warning", error.message),
    );
  }

  #visibleRows() {
    if (!isFiltered()) return this.levels.rows();
    const { tasks, limit } = this.#matches;
    const more = tasks.length === limit && limit < MAX_MATCHES ? [{ more: "", depth: 1 }] : [];
    return [...tasks.map((task) => ({ task, label: task.key, depth: 1, unfolded: null })), ...more];
  }

  #draw() {
    const { run } = this.view;
    const origin = Date.parse(run.started_at ?? run.created_at);
    const span = Math.max((run.ended_at ? Date.parse(run.ended_at) : now()) - origin, 10);
    setStyle(this.node, { "--now": span });
    this.node.classList.toggle("tracing", this.#traceRoles.size > 0);
    const marks = ticks(span, Math.max(Math.floor(this.node.clientWidth / 115), 2));
    patch(this.#axis, [
      ["name", null, () => h("span", "Task")],
      ["axis", marks, axis],
      ["time", null, () => h("span.figure", "Time")],
    ]);

    const rows = this.#visibleRows();
    const chosen = rows.some(({ task }) => task && task.key === query().task) ? query().task : "";
    const rowData = (row, key) => ({
      ...row,
      origin,
      time: elapsed(row.task),
      selected: key === chosen,
      traceRole: this.#traceRoles.get(key),
    });
    const runRow = { task: { ...run, key: "" }, label: run.team, depth: 0, unfolded: null };
    const emptyText = isFiltered()
      ? "No task matches."
      : run.ended_at
        ? "This run had no tasks."
        : "No task has been created yet.";
    patch(this.#rows, [
      ...[runRow, ...rows].map((row) =>
        row.task
          ? [`task ${row.task.key}`, rowData(row, row.task.key), (data) => this.#row(data)]
          : [`more ${row.more}`, row, () => this.#more(row)],
      ),
      !rows.length && ["none", emptyText, () => h("p.muted.nothing", { role: "none" }, emptyText)],
    ]);
  }

  #row({ task, label, depth, unfolded, origin, time, selected, traceRole }) {
    const toggle = (event) => {
      event.stopPropagation();
      this.#drawAfter(this.levels.setUnfolded(task.key, !unfolded));
    };
    const onclick = () =>
      navigate(
        currentUrlWith({
          task: task.key,
          tab: task.key && query().task ? query().tab : null,
          why: null,
          artifact: null,
        }),
      );
    const state = {
      "aria-level": depth + 1,
      "aria-selected": selected,
      "aria-expanded": unfolded,
      "aria-description": traceRole && "On the traced path",
      tabindex: selected ? 0 : -1,
    };
    return h(
      ".line",
      { role: "treeitem", ...state, "data-key": task.key, "data-trace": traceRole, onclick },
      h(
        ".label",
        { style: { "--depth": depth } },
        depth > 0 && (unfolded == null ? h("span.toggle") : h("span.toggle", { onclick: toggle }, icon("right"))),
        statusIcon(task.status),
        h(
          "span.clip",
          { title: task.key || null },
          h("b", label),
          depth > 0 && !label.startsWith(task.agent) && h("span.muted", ` ${task.agent}`),
        ),
        task.warning && h("span.tag", { title: task.warning }, icon("warning"), "max"),
        task.retry_count > 0 && h("span.tag", { title: "Retries" }, icon("again"), task.retry_count),
        task.supplied_by && h("span.tag", { title: `Output given by ${task.supplied_by}` }, icon("person"), "by hand"),
        task.pause_requested && !task.ended_at && task.status !== "paused" && h("span.tag", "pausing"),
        traceRole === "source" && h("span.tag.highlight", "source"),
      ),
      h(".track", { "aria-hidden": true }, depth ? taskBars(task, origin) : runBar(task, origin)),
      h("span.figure.muted", task.reused ? "reused" : time),
    );
  }

  #more({ more, depth, remaining }) {
    const next = () => {
      if (!isFiltered()) return this.levels.loadNextPage(more);
      this.#matches.limit += PAGE;
      return this.#search();
    };
    const label = h(
      ".label",
      { style: { "--depth": depth } },
      h("span.toggle"),
      remaining ? `Show more (${number(remaining)} left)` : "Show more",
    );
    return h(
      ".line.more",
      { role: "treeitem", "aria-level": depth + 1, tabindex: -1, onclick: () => this.#drawAfter(next()) },
      label,
    );
  }

  #onKey(event) {
    const row = event.target.closest(".line");
    const all = [...this.#rows.querySelectorAll(".line")];
    const [place, toggle] = [all.indexOf(row), () => row.querySelector(".toggle").click()];
    const parent = () => all.slice(0, place).findLast((one) => +one.ariaLevel < +row.ariaLevel);
    const action = {
      ArrowDown: () => all[place + 1]?.focus(),
      ArrowUp: () => all[place - 1]?.focus(),
      Home: () => all[0].focus(),
      End: () => all.at(-1).focus(),
      ArrowRight: () => (row.ariaExpanded === "false" ? toggle() : row.ariaExpanded && all[place + 1]?.focus()),
      ArrowLeft: () => (row.ariaExpanded === "true" ? toggle() : parent()?.focus()),
      Enter: () => row.click(),
      " ": () => row.click(),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
