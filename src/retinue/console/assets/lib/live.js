// Keeps a page current.

/**
 * Calls `work` after each `interval()` milliseconds while the tab is visible, until `signal` aborts.
 * Returns a function that calls it now.
 */
export function poll(signal, interval, work) {
  let timer;
  async function tick(...args) {
    clearTimeout(timer);
    if (signal.aborted) return;
    const startedAt = Date.now();
    try {
      await work(...args);
      document.body.classList.remove("offline");
    } catch (error) {
      document.body.classList.toggle("offline", !(error.status < 500));
      console.warn(error);
    }
    clearTimeout(timer);
    // A slow server is asked less often.
    timer = setTimeout(tickIfVisible, Math.max(interval(), 2 * (Date.now() - startedAt)));
  }
  const tickIfVisible = () => document.hidden || tick();
  document.addEventListener("visibilitychange", tickIfVisible, { signal });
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
