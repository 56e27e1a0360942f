// The part of a run's tree that has been loaded. A level is the children of one task, fetched a page at a time.

import { get } from "../lib/api.js";

/** How many tasks one request fetches. */
export const PAGE = 100;
const ROOT_KEY = "";
/** How many tasks unfold by themselves. */
const MAX_UNFOLDED = 12;

/** The loaded tasks of a run, and which of them are unfolded. */
export class Levels {
  #levels = new Map();
  #unfolded = new Map();
  /** By id: tasks that must be shown, though they may lie beyond the pages loaded. */
  #pinned = new Map();

  constructor(path) {
    this.path = path;
  }

  /** Fetches again what can still change, or with `all` everything that is shown. */
  async refresh(all) {
    await this.#load(ROOT_KEY, all);
    const stale = [...this.#pinned.values()].filter((task) => (all || !task.ended_at) && !this.#isLoaded(task));
    await Promise.all(stale.map(async ({ key }) => this.#pin(await get(`${this.path}/task`, { key }))));
  }

  async #load(key, all) {
    if (!this.#levels.has(key)) this.#levels.set(key, { total: 0, pages: [[]] });
    const level = this.#levels.get(key);
    await Promise.all(
      level.pages.map(async (page, index) => {
        const settled = index > 0 && page.length === PAGE && page.every((task) => task.ended_at);
        if (settled && !all) return;
        const { total, tasks } = await get(`${this.path}/children`, { key, limit: PAGE, offset: index * PAGE });
        [level.total, level.pages[index]] = [total, tasks];
      }),
    );
    const parents = level.pages.flat().filter((task) => task.children);
    for (const { key } of parents)
      if (!this.#unfolded.has(key)) this.#unfolded.set(key, this.#unfolded.size < MAX_UNFOLDED);
    const toLoad = parents.filter((task) => this.#unfolded.get(task.key) && (all || !this.#isFinal(task)));
    await Promise.all(toLoad.map((task) => this.#load(task.key, all)));
  }

  /** Whether the task and its loaded children have all ended, so that they need not be fetched again. */
  #isFinal({ key, ended_at, children }) {
    const level = this.#levels.get(key);
    return ended_at && level?.total === children && level.pages.flat().every((task) => task.ended_at);
  }

  #isLoaded({ key }) {
    return [...this.#levels.values()].some(({ pages }) => pages.some((page) => page.some((task) => task.key === key)));
  }

  #pin({ calls, input, output, definition, reviews, ...task }) {
    this.#pinned.set(task.task_id, { ...task, children: calls.filter((call) => call.child_key).length });
  }

  /** Fetches more children of the task. */
  async loadNextPage(key) {
    this.#levels.get(key).pages.push([]);
    await this.#load(key);
  }

  /** Folds or unfolds a task, and fetches its children if they are now shown. */
  async setUnfolded(key, unfolded) {
    this.#unfolded.set(key, unfolded);
    if (unfolded) await this.#load(key);
  }

  /** Unfolds whatever hides the task, and adds it if its page is not loaded. */
  async expandTo(key) {
    if (this.rows().some(({ task }) => task?.key === key)) return;
    const task = await get(`${this.path}/task`, { key });
    for (const ancestor of task.ancestors) {
      await this.expandTo(ancestor);
      await this.setUnfolded(ancestor, true);
    }
    this.#pin(task);
  }

  /** In the order shown: `{ task, depth, unfolded }`, or `{ more, depth, remaining }` where a level goes on. */
  rows(parent = null, depth = 1) {
    const key = parent?.key ?? ROOT_KEY;
    const level = this.#levels.get(key) ?? { total: 0, pages: [] };
    const tasks = level.pages.flat();
    const listed = new Set(tasks.map((task) => task.task_id));
    const pinnedOnly = [...this.#pinned.values()].filter(
      (one) => one.parent_task_id === (parent?.task_id ?? null) && !listed.has(one.task_id),
    );
    const branch = (task) => {
      const unfolded =
        task.children || this.#levels.get(task.key)?.total ? Boolean(this.#unfolded.get(task.key)) : null;
      const label = parent && task.key.startsWith(`${key}/`) ? task.key.slice(key.length + 1) : task.key;
      return [{ task, label, depth, unfolded }, ...(unfolded ? this.rows(task, depth + 1) : [])];
    };
    const remaining = level.total - tasks.length - pinnedOnly.length;
    return [
      ...tasks.flatMap(branch),
      ...(remaining > 0 ? [{ more: key, depth, remaining }] : []),
      ...pinnedOnly.flatMap(branch),
    ];
  }
}
