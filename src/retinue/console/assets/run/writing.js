// The text of model calls while it is written, from the run's stream of server-sent events.

import { withQuery } from "../lib/api.js";
import { h, isAtEnd } from "../lib/dom.js";
import { icon } from "../parts/icons.js";

const MAX_SHOWN = 8;
const RECONNECT_AFTER = 3000;

/** One call. Its pieces are added as text nodes, so a selection stays where it is. */
function draftView(title) {
  const parts = { reasoning: h(".text.reasoning", { hidden: true }), text: h(".text", { hidden: true }) };
  const head = h(".row", h("span.symbol", { "data-kind": "model" }, icon("model")), title);
  return { ...parts, node: h(".draft", head, parts.reasoning, parts.text) };
}

/** Shows in `node` what is being written. It listens only while `follow` asks it to, and the tab is visible. */
export class Writing {
  node = h("section.drafts.stack", { "aria-label": "Being written" });
  #drafts = new Map();
  #wanted = null;
  #url = null;
  #source;

  /** `onCallEnd` draws the record anew. A finished call's text stays here until that is done. */
  constructor(view, signal, onCallEnd) {
    Object.assign(this, { view, signal, onCallEnd });
    document.addEventListener("visibilitychange", () => this.#connect(), { signal });
    signal.addEventListener("abort", () => this.#connect());
  }

  /** Listens to `{ key }`, which with no key is the whole run. With null it stops. */
  follow(wanted) {
    this.#wanted = wanted;
    this.#connect();
  }

  #connect() {
    const wanted = !(document.hidden || this.signal.aborted) && this.#wanted;
    const url = wanted ? withQuery(`/api${this.view.path}/stream`, { key: wanted.key, after: "now" }) : null;
    if (url === this.#url) return;
    this.#url = url;
    this.#source?.close();
    this.#drafts.clear();
    this.node.replaceChildren();
    if (!url) return;
    const source = new EventSource(url);
    this.#source = source;
    for (const type of ["text", "reasoning", "discard", "event"]) {
      source.addEventListener(type, ({ data }) => this.#take(JSON.parse(data)));
    }
    // The browser connects again by itself after a lost connection, but not after an error status.
    const giveUp = () => {
      source.close();
      setTimeout(() => {
        if (source === this.#source) this.#url = null;
      }, RECONNECT_AFTER);
    };
    source.addEventListener("end", giveUp);
    source.addEventListener("error", () => source.readyState === EventSource.CLOSED && giveUp());
  }

  async #take({ type, task_key, attempt, call, text }) {
    const id = JSON.stringify([task_key, attempt, call]);
    const draft = this.#drafts.get(id);
    if (type === "text" || type === "reasoning") return this.#add(id, task_key, type, text);
    if (!draft) return;
    this.#drafts.delete(id);
    draft.node.classList.add("ended");
    if (type === "event" && this.#wanted?.key) await this.onCallEnd();
    draft.node.remove();
    const waiting = [...this.#drafts.values()].find(({ node }) => !node.parentNode);
    if (waiting && this.node.children.length < MAX_SHOWN) this.node.append(waiting.node);
  }

  #begin(id, key) {
    const link = h("a", { href: withQuery(this.view.path, { task: key }) }, key);
    const draft = draftView(h("span.clip", this.#wanted.key ? h("span.muted", "Writing") : link));
    this.#drafts.set(id, draft);
    if (this.node.children.length < MAX_SHOWN) this.node.append(draft.node);
    return draft;
  }

  /** A reader who is at the end stays there. */
  #add(id, key, type, text) {
    const scroller = this.node.closest(".scroll");
    const atEnd = scroller && isAtEnd(scroller);
    const draft = this.#drafts.get(id) ?? this.#begin(id, key);
    draft[type].hidden = false;
    draft[type].append(text);
    draft[type].scrollTop = draft[type].scrollHeight;
    if (atEnd && this.#wanted.key) scroller.scrollTop = scroller.scrollHeight;
  }
}
