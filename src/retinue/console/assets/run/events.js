// The append-only timeline of a run or a task, a page at a time.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../parts/controls.js";
import { valueView } from "../parts/value.js";

const PAGE = 200;
const clock = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});

function eventView({ timestamp, event_type, task_key, status, attempt, reasoning, payload, hash }) {
  const unfold = () =>
    node.children.length === 1 && node.append(valueView({ timestamp, status, attempt, reasoning, ...payload, hash }));
  const head = h(
    "summary",
    h("time.muted", clock.format(new Date(timestamp))),
    h("b", event_type),
    h("span.muted.clip", task_key),
  );
  const node = h("details.event", { ontoggle: unfold }, head);
  return node;
}

/** The events that have been loaded for a run, or for its task `key`. */
export class Events {
  #events = [];
  #wanted = PAGE;

  constructor(path, key) {
    Object.assign(this, { path, key });
  }

  /** Fetches newer events, up to the number that the reader has asked to see. */
  async loadMore() {
    const [count, limit] = [this.#events.length, this.#wanted - this.#events.length];
    if (!limit) return;
    const page = await get(`${this.path}/events`, { key: this.key, after: this.#events.at(-1)?.number, limit });
    if (count === this.#events.length) this.#events.push(...page);
  }

  /** The events and a "Show more" button, as entries for `patch`. */
  entries(refresh) {
    const showMore = () => {
      this.#wanted += PAGE;
      return refresh();
    };
    const more = () => button(null, "Show more", showMore);
    return [
      ...this.#events.map((event) => [event.number, null, () => eventView(event)]),
      this.#events.length === this.#wanted && ["more", null, more],
    ];
  }
}
