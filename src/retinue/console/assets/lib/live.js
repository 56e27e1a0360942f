// Keeps a page current.

/**
 * Calls `work` after each `pause()` milliseconds while the tab is visible, until `signal` aborts.
 * Returns a function that calls it now.
 */
export function poll(signal, pause, work) {
  let timer;
  async function turn(...given) {
    clearTimeout(timer);
    if (signal.aborted) return;
    const began = Date.now();
    try {
      await work(...given);
      document.body.classList.remove("offline");
    } catch (error) {
      document.body.classList.toggle("offline", !(error.status < 500));
      console.warn(error);
    }
    clearTimeout(timer);
    timer = setTimeout(visibleTurn, Math.max(pause(), 2 * (Date.now() - began))); // a slow server is given room
  }
  const visibleTurn = () => document.hidden || turn();
  document.addEventListener("visibilitychange", visibleTurn, { signal });
  timer = setTimeout(visibleTurn, pause());
  return turn;
}

/** Of calls that overlap, only the last one's answer reaches `show`, or its error `fail`. */
export function latest(load, show, fail) {
  let last;
  return async (...given) => {
    const mine = (last = Symbol());
    try {
      const answer = await load(...given);
      if (mine === last) await show(answer);
    } catch (error) {
      if (!fail) throw error;
      if (mine === last) fail(error);
    }
  };
}
