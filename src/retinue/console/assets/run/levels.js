// The part of a run's tree that has been loaded. A level is the children of one task, fetched a page at a time.

import { get } from "../lib/api.js";

export const PAGE = 100;
const TOP = "";
/** How many tasks unfold by themselves. */
const MOST_UNFOLDED = 12;

export class Levels {
  #levels = new Map();
  #unfolded = new Map();
  /** By id: tasks that must be shown, though they may lie beyond the pages loaded. */
  #found = new Map();

  constructor(path) {
    this.path = path;
  }

  async refresh(all) {
    await this.#load(TOP, all);
    const stale = [...this.#found.values()].filter((task) => (all || !task.ended_at) && !this.#loaded(task));
    await Promise.all(stale.map(async ({ key }) => this.#remember(await get(`${this.path}/task`, { key }))));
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
      if (!this.#unfolded.has(key)) this.#unfolded.set(key, this.#unfolded.size < MOST_UNFOLDED);
    const due = parents.filter((task) => this.#unfolded.get(task.key) && (all || !this.#isFinal(task)));
    await Promise.all(due.map((task) => this.#load(task.key, all)));
  }

  #isFinal({ key, ended_at, children }) {
    const level = this.#levels.get(key);
    return ended_at && level?.total === children && level.pages.flat().every((task) => task.ended_at);
  }

  #loaded({ key }) {
    return [...this.#levels.values()].some(({ pages }) => pages.some((page) => page.some((task) => task.key === key)));
  }

  #remember({ calls, input, output, definition, reviews, ...task }) {
    this.#found.set(task.task_id, { ...task, children: calls.filter((call) => call.child_key).length });
  }

  async more(key) {
    this.#levels.get(key).pages.push([]);
    await this.#load(key);
  }

  async fold(key, unfolded) {
    this.#unfolded.set(key, unfolded);
    if (unfolded) await this.#load(key);
  }

  /** Unfolds whatever hides the task, and adds it if its page is not loaded. */
  async uncover(key) {
    if (this.rows().some(({ task }) => task?.key === key)) return;
    const task = await get(`${this.path}/task`, { key });
    for (const above of task.ancestors) {
      await this.uncover(above);
      await this.fold(above, true);
    }
    this.#remember(task);
  }

  /** In the order shown: `{ task, depth, unfolded }`, or `{ more, depth, left }` where a level goes on. */
  rows(parent = null, depth = 1) {
    const key = parent?.key ?? TOP;
    const level = this.#levels.get(key) ?? { total: 0, pages: [] };
    const tasks = level.pages.flat();
    const listed = new Set(tasks.map((task) => task.task_id));
    const beyond = [...this.#found.values()].filter(
      (one) => one.parent_task_id === (parent?.task_id ?? null) && !listed.has(one.task_id),
    );
    const branch = (task) => {
      const unfolded =
        task.children || this.#levels.get(task.key)?.total ? Boolean(this.#unfolded.get(task.key)) : null;
      const label = parent && task.key.startsWith(`${key}/`) ? task.key.slice(key.length + 1) : task.key;
      return [{ task, label, depth, unfolded }, ...(unfolded ? this.rows(task, depth + 1) : [])];
    };
    const left = level.total - tasks.length - beyond.length;
    return [...tasks.flatMap(branch), ...(left > 0 ? [{ more: key, depth, left }] : []), ...beyond.flatMap(branch)];
  }
}
