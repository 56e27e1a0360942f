// The review inbox: what waits for a person, oldest first. The URL names the open one as `?review=ID`.

import { get, MaskedReader, runPath, withQuery } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { ago, oneLine, percent } from "../lib/format.js";
import { latestOnly, poll } from "../lib/live.js";
import { currentUrlWith, navigate, query, setTitle } from "../lib/router.js";
import { refreshReviewCount } from "../parts/bar.js";
import { pageNumber, pager } from "../parts/controls.js";
import { Filters } from "../parts/filters.js";
import { relativeTime } from "../parts/labels.js";
import { emptyState, errorState, toast } from "../parts/states.js";
import { cardFor, hasDraft } from "../reviews/card.js";
import { outcomeOf } from "../reviews/outcome.js";
import { READING_TIME } from "../reviews/reading.js";
import { kindOf } from "../reviews/subject.js";

const PAGE = 50;

function inboxItem([review, chosen, draft]) {
  const { review_id, task_key, team, kind, question, input, proposal, confidence, deadline_at, opened_at } = review;
  const details = [
    team,
    kindOf(review),
    confidence != null && `${percent(confidence)} sure`,
    deadline_at && `due ${ago(deadline_at)}`,
  ];
  return h(
    "a",
    { href: currentUrlWith({ review: review_id }), "aria-current": chosen ? "true" : null },
    h(
      ".row",
      h("b.grow.clip", task_key),
      draft && h("span.tag", "Draft"),
      h("span.muted.small", relativeTime(opened_at)),
    ),
    h("p.clip", oneLine({ output: input, question }[kind] ?? proposal)),
    h("p.muted.small.clip", details.filter(Boolean).join(" · ")),
  );
}

/** Draws `/reviews`, and redirects `/reviews/ID` to it. */
export async function reviewsPage({ root, name, signal }) {
  if (name) return navigate(withQuery("/reviews", { review: name }), { replace: true });
  setTitle("Reviews");
  const [list, detail, body, filters] = [
    h("nav.card.inbox", { "aria-label": "Open reviews" }),
    h(".contents"),
    h(".contents"),
    new Filters([{ name: "run", label: "Run" }]),
  ];
  const split = h(".split", list, detail);
  let [reviews, shownId, reader] = [[], null, new MaskedReader()];
  let [card, typingUntil] = [null, 0];

  async function load() {
    const requestedId = query().review;
    const found = await get("/reviews", { ...filters.values(), limit: PAGE + 1, offset: (pageNumber() - 1) * PAGE });
    // What is on the screen stays there, even once someone else has decided it: the next key press was meant for it.
    const id = requestedId ?? shownId ?? found[0]?.review_id;
    if (id !== shownId) reader = new MaskedReader();
    return { found, open: id && (await reader.get(`/reviews/${encodeURIComponent(id)}`)) };
  }

  function show({ found, open }) {
    const { run } = query();
    if (open?.review_id !== shownId) card = open && cardFor(open.review_id);
    [reviews, shownId] = [found.slice(0, PAGE), open?.review_id];
    root.classList.toggle("reading", Boolean(query().review));
    const none = () =>
      h(
        ".card",
        emptyState(
          "inbox",
          "Nothing to review",
          "When a subagent is unsure or has a question, or a tool needs approval, it waits for you here.",
          run && h("a.button", { href: runPath(run) }, "Back to the run"),
        ),
      );
    patch(body, [open ? ["split", null, () => split] : ["none", run, none]]);
    patch(list, [
      ...reviews.map((one) => [
        one.review_id,
        [one, one.review_id === shownId, hasDraft(one.review_id), ago(one.opened_at), run],
        inboxItem,
      ]),
      !reviews.length && ["none", null, () => h("p.muted.nothing", "Nothing else is waiting.")],
      ["pages", [found.length > PAGE, location.search], ([more]) => pager(more)],
    ]);
    card?.show(open, onDecided, reader.revealed ? null : revealReview);
    if (detail.firstChild !== card?.node) fill(detail, card?.node);
  }

  function revealReview() {
    reader.revealed = true;
    return update();
  }

  const refresh = latestOnly(load, show);
  const update = () => refresh().catch((error) => fill(body, h(".card", errorState(error, update))));
  const neighbour = (step) => reviews[reviews.findIndex((one) => one.review_id === shownId) + step]?.review_id;

  function onDecided(review) {
    toast(
      "check",
      `${review.task_key}: ${outcomeOf(review)} `,
      h("a", { href: runPath(review.run_id) }, "Open the run"),
    );
    refreshReviewCount();
    if (signal.aborted || review.review_id !== (query().review ?? shownId)) return; // they have moved on already
    const next = neighbour(1) ?? neighbour(-1);
    [shownId, card] = [null, null];
    fill(detail);
    navigate(currentUrlWith({ review: next }), { replace: true });
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !/^\S$/u.test(event.key)) return;
    if (card?.hasOpenForm || event.target.closest("form, input, dialog")) return;
    const key = event.key.toLowerCase();
    const step = { j: 1, k: -1 }[key];
    const leaving = (query().review ?? shownId) !== shownId; // the key is meant for a review that has yet to load
    const shortcut = !leaving && card?.shortcut(key);
    // After a letter that does nothing, the person is typing text with no field to take it. None of that is a command.
    const typing = performance.now() < typingUntil;
    if (!step && (typing || !shortcut)) typingUntil = performance.now() + READING_TIME;
    if (typing) return;
    if (step && neighbour(step)) navigate(currentUrlWith({ review: neighbour(step) }), { replace: true });
    if (!shortcut || event.repeat) return;
    event.preventDefault();
    shortcut.click();
  }

  root.classList.add("reviews");
  const keys = h(
    "p.muted.small.keys",
    h("kbd", "J"),
    " next ",
    h("kbd", "K"),
    " previous ",
    h("kbd", "Ctrl"),
    h("kbd", "Enter"),
    " send a form",
  );
  await update();
  fill(root, h("header.heading", h("h1", "Reviews"), h(".grow"), keys), filters.node, body);
  addEventListener("keydown", onKey, { signal });
  poll(signal, () => 3000, refresh);
  return async () => {
    filters.refresh();
    if (!query().review) shownId = null;
    await update();
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  };
}
