// What a rerun or a fork would do with each task, and why.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, pluralize } from "../lib/format.js";
import { latestOnly } from "../lib/live.js";
import { withInlineCode } from "../parts/labels.js";

const KEYS_SHOWN = 8;
const TYPING_PAUSE = 400;

const named = (keys) => keys.slice(0, KEYS_SHOWN).join(", ") + (keys.length > KEYS_SHOWN ? ", …" : "");

function summary({ reused, replaced, to_run, undecided, reusable }) {
  const later = undecided.filter((key) => !reusable.includes(key));
  const reuses = `reuses ${pluralize(reused.length, "task")}`;
  const certain = [(reused.length || !reusable.length) && reuses, replaced.length && `replaces ${named(replaced)}`];
  return [
    `With these options, that ${[...certain, `runs ${named(to_run) || "none"}`].filter(Boolean).join(" and ")}.`,
    later.length > 0 && ` It goes on to run ${named(later)}, if it gets there.`,
    reusable.length > 0 &&
      ` It reuses up to ${number(reusable.length)} more: each one that then gets the same input as before.`,
  ];
}

/** Tasks with the same reason share a line. `open` unfolds them. */
function forecastParts(forecast, open) {
  const { reused, replaced, to_run, undecided, reasons, unseen, needs_trust } = forecast;
  const lines = (verb, keys) =>
    [...Map.groupBy(keys, (key) => reasons[key])].map(([reason, alike]) =>
      h("p", h("strong", `${verb} ${named(alike)}`), `: ${reason}.`),
    );
  return [
    h("p", summary(forecast)),
    needs_trust.length > 0 && h("p", h("strong", "This run was imported, and its file has workers use:")),
    needs_trust.map((line) => h("p", h("code", line))),
    h(
      "details.fold",
      { open },
      h("summary", "Why"),
      h(
        ".stack",
        lines("Runs", to_run),
        lines("Reuses", reused),
        lines("Replaces", replaced),
        lines("May run", undecided),
        unseen.map((line) => h("p.muted", withInlineCode(`It cannot see ${line}`))),
      ),
    ),
  ];
}

/** Shows in `node` what a POST to `path` would do. It never shows the forecast for options that have since changed. */
export class Forecast {
  node = h(".forecast.stack", { "aria-live": "polite" });
  #shown;
  #timer;
  #load;
  #isUnfolded = false;

  /** `request` gives the body of the POST for the form as it is now, or throws. */
  constructor(path, request) {
    this.#load = latestOnly(
      () => this.#timer && post(path, { ...request(), dry_run: true }),
      (answer) => this.#show(answer),
      (error) => fill(this.node, h("p.muted", withInlineCode(`No forecast: ${error.message}`))),
    );
  }

  /** Works the forecast out now, and again whenever the form changes. */
  watch(form) {
    form.addEventListener("input", () => this.#schedule(TYPING_PAUSE));
    this.#schedule(0);
  }

  /** Brings the forecast up to date, and throws if that now runs a task which the person has not seen listed. */
  async confirm() {
    const seen = this.#shown;
    const timer = this.#timer;
    clearTimeout(timer); // or its request would outdate this one, whose answer would then be dropped
    if (timer) await this.#load();
    if (this.#timer && this.#timer !== timer) throw new Error("The options have changed. Press the button again.");
    if (seen && this.#shown.to_run.some((key) => !seen.to_run.includes(key))) {
      throw new Error("With these options more tasks run. Read the forecast above, and press the button again.");
    }
  }

  #schedule(delay) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#load(); // asks nothing, and outdates an answer that is on its way
    this.#isUnfolded = this.node.querySelector("details")?.open ?? this.#isUnfolded;
    fill(this.node, h("p.muted", "Working out what can be reused…"));
    this.#timer = setTimeout(() => this.node.isConnected && this.#load(), delay);
  }

  #show(answer) {
    if (!answer) return;
    clearTimeout(this.#timer);
    [this.#shown, this.#timer] = [answer, undefined];
    fill(this.node, forecastParts(answer, this.#isUnfolded));
  }
}
