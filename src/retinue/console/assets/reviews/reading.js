// The wait before a review that has just appeared can be decided.

/** Milliseconds. It is longer than a double click, which takes up to half a second by default. */
export const READING_TIME = 1000;

/** `over` turns true once `node` has been on the screen for `READING_TIME`, and false whenever it leaves the screen. */
export class ReadingTime {
  over = false;
  #onChange;
  #timer;
  #visible = false;

  constructor(node, onChange) {
    this.#onChange = onChange;
    // It reports nothing while the tab is hidden, so a review that was opened in the background waits too.
    new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      this.restart();
    }).observe(node);
  }

  /** Begins the wait anew. Each try that comes too early does this, so no burst of clicks or keys outlasts it. */
  restart() {
    clearTimeout(this.#timer);
    this.#set(false);
    if (this.#visible) this.#timer = setTimeout(() => this.#set(true), READING_TIME);
  }

  #set(over) {
    this.over = over;
    this.#onChange();
  }
}
