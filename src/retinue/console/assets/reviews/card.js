// One review on the screen, and the means to decide it.

import { hasRole, post } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { button } from "../parts/controls.js";
import { FIRST_FIELD, form } from "../parts/dialog.js";
import { choicesOf } from "./choices.js";
import { outcomeNotice } from "./outcome.js";
import { ReadingTime } from "./reading.js";
import { subject } from "./subject.js";

/** The cards that have a form open, by review. They outlive their page, so that Back finds what was typed. */
const drafts = new Map();

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((card) => card.hasUnsentText)) event.preventDefault();
});

/** The card of the review with this id: the one that holds a draft, or else a new one. */
export const cardFor = (reviewId) => drafts.get(reviewId) ?? new ReviewCard();

/** Whether the review has something typed that is yet to be sent. */
export const hasDraft = (reviewId) => drafts.get(reviewId)?.hasUnsentText ?? false;

/** The card's element is `node`, and `show` draws a review into it. No redraw touches an open form. */
class ReviewCard {
  node = h("article.card.pane.review", { "aria-label": "Review" });
  #footer = h("footer.stack");
  #reading = new ReadingTime(this.node, () => this.#dimUntilRead());
  #review;
  #onDecided;
  #sending = false;
  /** The open form: its `node`, its `choice`, whether anything was `typed`, and for an edit `rebase`. */
  #form;

  constructor() {
    // A click that opens or closes a form puts other buttons under the pointer, so a double click counts only once.
    const ignoreRepeat = (event) => {
      if (event.detail < 2 || !event.target.closest("button")) return;
      event.preventDefault();
      event.stopPropagation();
      if (!this.#reading.over) this.#reading.restart();
    };
    this.#footer.addEventListener("click", ignoreRepeat, { capture: true });
  }

  get hasOpenForm() {
    return Boolean(this.#form);
  }

  get hasUnsentText() {
    return Boolean(this.#form?.typed) && !this.#review.decision;
  }

  /** Draws the review as it is now. `reveal` unmasks its text, and is null if that has been done. */
  show(review, onDecided, reveal) {
    [this.#review, this.#onDecided] = [review, onDecided];
    this.#form?.rebase?.(review.proposal);
    patch(this.node, [...subject(review, reveal), ["footer", null, () => this.#footer]]);
    if (!this.#sending) this.#drawFooter(); // otherwise the person's own decision could pass for a colleague's
  }

  /** The button that this key stands for, if one is on the screen. */
  shortcut(key) {
    const buttons = [...this.#footer.querySelectorAll("[aria-keyshortcuts]")];
    return buttons.find((one) => one.ariaKeyShortcuts === key && one.checkVisibility());
  }

  #drawFooter() {
    const [review, open] = [this.#review, this.#form];
    const choices = () =>
      hasRole("reviewer")
        ? h(
            ".row.wrap",
            choicesOf(review).map((choice) => this.#choiceButton(choice)),
          )
        : h("p.muted", "Deciding needs the reviewer role.");
    const tooLate = open && h("p", "What you wrote below was not sent. It stays until you close it.");
    patch(this.#footer, [
      review.decision && ["outcome", [review, Boolean(open)], () => outcomeNotice(review, tooLate)],
      open ? [open.choice.name, null, () => open.node] : !review.decision && ["choices", null, choices],
    ]);
    this.#dimUntilRead();
  }

  #dimUntilRead() {
    const ready = this.#reading.over && !this.#review.decision;
    for (const node of this.#footer.querySelectorAll("[data-decides], [type=submit]")) {
      node.ariaDisabled = ready ? null : "true";
    }
  }

  #choiceButton(choice) {
    const { name, verb, iconName, key, primary } = choice;
    // A form opens at once even so, or what is typed for it would be taken for shortcuts.
    const action = () => (choice.form ? this.#openForm(choice) : this.#decide({ decision: choice.decision }));
    const label = [verb, key && h("kbd", { "aria-hidden": true }, key.toUpperCase())];
    const node = button(iconName, label, action, primary ? "primary" : "");
    node.dataset.choice = name;
    node.toggleAttribute("data-decides", !choice.form);
    return Object.assign(node, { ariaKeyShortcuts: key });
  }

  #openForm(choice) {
    const { output, rebase, ...options } = choice.form(this.#review);
    const node = form({
      verb: choice.verb,
      ...options,
      submit: (values) => this.#decide({ ...values, decision: choice.decision, output: output?.() }),
      cancel: () => this.#closeForm(),
    });
    const open = { node, choice, rebase, typed: false };
    node.addEventListener("input", () => {
      open.typed = true;
    });
    this.#form = open;
    drafts.set(this.#review.review_id, this);
    this.#drawFooter();
    node.querySelector(FIRST_FIELD).focus();
  }

  #closeForm() {
    const { name } = this.#form.choice;
    this.#form = undefined;
    drafts.delete(this.#review.review_id);
    this.#drawFooter();
    this.#footer.querySelector(`[data-choice=${name}]`)?.focus();
  }

  async #decide(answer) {
    if (this.#sending || this.#review.decision) return;
    if (!this.#reading.over) return this.#reading.restart();
    const { review_id } = this.#review;
    this.#sending = true;
    try {
      this.#review = await post(`/reviews/${review_id}/decision`, answer);
    } finally {
      this.#sending = false;
    }
    this.#form = undefined;
    drafts.delete(review_id);
    this.#drawFooter();
    await this.#onDecided(this.#review);
  }
}
