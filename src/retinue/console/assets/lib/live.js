// Keeps a page current.

import { onReconnect, reportStale } from "./connection.js";

const LONGEST_REST = 30_000;

/**
 * Calls `work` after each `interval()` milliseconds while the tab is visible, and when the console is back after a
 * silence, until `signal` aborts. While it fails, the page says that it is out of date. It rests `restFactor` times as
 * long as `work` took, so a slow server is asked less often. Returns a function that calls it now.
 */
export function poll(signal, interval, work, restFactor = 2) {
  let timer;
  async function tick(...args) {
    clearTimeout(timer);
    if (signal.aborted) return;
    const startedAt = Date.now();
    let problem;
    try {
      await work(...args);
    } catch (error) {
      problem = error.message;
      console.warn(error);
    }
    if (signal.aborted) return;
    reportStale(tick, problem);
    clearTimeout(timer);
    timer = setTimeout(
      tickIfVisible,
      Math.max(interval(), Math.min(restFactor * (Date.now() - startedAt), LONGEST_REST)),
    );
  }
  const tickIfVisible = () => document.hidden || tick();
  document.addEventListener("visibilitychange", tickIfVisible, { signal });
  onReconnect(tickIfVisible, { signal });
  signal.addEventListener("abort", () => reportStale(tick, undefined));
  timer = setTimeout(tickIfVisible, interval());
  return tick;
}

/**
 * Returns a function that calls `load`, and passes the answer to `show` or the error to `fail`. When calls overlap,
 * only the newest one counts, so a slow answer never replaces a later one.
 */
export function latestOnly(load, show, fail) {
  let newestTicket = 0;
  return async (...args) => {
    const ticket = ++newestTicket;
    try {
      const answer = await load(...args);
      if (ticket === newestTicket) await show(answer);
    } catch (error) {
      if (!fail) throw error;
      if (ticket === newestTicket) fail(error);
    }
  };
}

/**
 * Draws what `load` gives with `show`, now and after each `interval()`. Returns a function that does so at once, as when
 * the URL has changed. If that fails, `fail` gets the error. If a later refresh does, what was drawn stays.
 */
export function keepCurrent(signal, { load, show, fail, interval, restFactor }) {
  let hasFailed = false;
  const refresh = latestOnly(load, (answer) => {
    hasFailed = false;
    return show(answer);
  });
  const update = () =>
    refresh().catch((error) => {
      hasFailed = true;
      fail(error, update);
    });
  poll(signal, interval, () => (hasFailed ? refresh().catch(() => {}) : refresh()), restFactor);
  return update;
}
