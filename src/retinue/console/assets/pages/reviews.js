// The review inbox: what waits for a person, oldest first, or with `?show=decided` the past decisions. The URL names
// the one on the screen as `?review=ID`.

import { get, hasRole, MaskedReader, runPath, withQuery } from "../lib/api.js";
import { fill, h, moveFocusTo, patch } from "../lib/dom.js";
import { ago, oneLine, percent } from "../lib/format.js";
import { keepCurrent } from "../lib/live.js";
import { currentUrlWith, navigate, query, setTitle } from "../lib/router.js";
import { refreshReviewCount } from "../parts/bar.js";
import { button, pageNumber, pageOffset, pager } from "../parts/controls.js";
import { Filters, LABEL } from "../parts/filters.js";
import { relativeTime } from "../parts/labels.js";
import { emptyState, errorState, toast } from "../parts/states.js";
import { approvable, approveSeveral } from "../reviews/bulk.js";
import { cardFor, hasDraft } from "../reviews/card.js";
import { outcomeOf } from "../reviews/outcome.js";
import { READING_TIME } from "../reviews/reading.js";
import { kindOf } from "../reviews/subject.js";

const PAGE = 50;
const VIEWS = { "": "Waiting", decided: "Decided" };
const showsPast = () => query().show === "decided";

const viewLinks = () =>
  h(
    "nav.tabs",
    { "aria-label": "Which reviews" },
    Object.entries(VIEWS).map(([show, label]) =>
      h(
        "a",
        {
          href: currentUrlWith({ show, review: null, page: null }),
          "aria-current": Boolean(show) === showsPast() ? "page" : null,
        },
        label,
      ),
    ),
  );

function inboxItem([review, chosen, draft]) {
  const { review_id, task_key, team, kind, question, input, proposal, confidence, deadline_at, opened_at } = review;
  const details = [
    team,
    kindOf(review),
    kind !== "question" && review.tool,
    confidence != null && `${percent(confidence)} sure`,
    !review.decision && deadline_at && `due ${ago(deadline_at)}`,
  ];
  return h(
    "a",
    { href: currentUrlWith({ review: review_id }), "aria-current": chosen ? "true" : null },
    h(
      ".row",
      h("b.grow.clip", task_key),
      draft && h("span.tag", "Draft"),
      h("span.muted.small", relativeTime(review.decided_at ?? opened_at)),
    ),
    h("p.clip", oneLine({ output: input, question }[kind] ?? proposal)),
    review.decision && h("p.small.clip", outcomeOf(review)),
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
    new Filters([{ name: "run", label: "Run" }, LABEL]),
  ];
  const [split, tools] = [h(".split", list, detail), h(".row.wrap.grow")];
  let [reviews, shownId, reader] = [[], null, new MaskedReader()];
  let [card, typingUntil, movesFocus] = [null, 0, false];

  async function load() {
    const requestedId = query().review;
    const found = await get("/reviews", {
      ...filters.values(),
      past: showsPast() || null,
      limit: PAGE + 1,
      offset: pageOffset(PAGE),
    });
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
          showsPast() ? "No decisions yet" : "Nothing to review",
          "When a subagent is unsure or has a question, or a tool needs approval, it waits for you here.",
          run && h("a.button", { href: runPath(run) }, "Back to the run"),
        ),
      );
    patch(body, [open ? ["split", null, () => split] : ["none", [run, showsPast()], none]]);
    list.ariaLabel = showsPast() ? "Past decisions" : "Open reviews";
    const several = () => button("check", "Approve several", () => approveSeveral(approvable(reviews), afterSeveral));
    patch(tools, [
      ["views", location.search, viewLinks],
      hasRole("reviewer") && approvable(reviews).length > 1 && ["several", null, several],
    ]);
    patch(list, [
      ...reviews.map((one) => [
        one.review_id,
        [
          one,
          one.review_id === shownId,
          hasDraft(one.review_id),
          ago(one.decided_at ?? one.opened_at),
          run,
          showsPast(),
          pageNumber(),
        ],
        inboxItem,
      ]),
      !reviews.length && ["none", null, () => h("p.muted.nothing", "Nothing else is waiting.")],
      ["pages", [found.length > PAGE, location.search], ([more]) => pager(more)],
    ]);
    card?.show(open, onDecided, reader.revealed ? null : revealReview);
    if (detail.firstChild !== card?.node) fill(detail, card?.node);
    if (movesFocus) focusWhatIsShown();
  }

  /** The control that had the focus has left the screen, so the focus goes to what has taken its place. */
  function focusWhatIsShown() {
    movesFocus = false;
    if (document.querySelector("dialog[open]") || card?.hasOpenForm) return;
    const shown = [card?.node, list.querySelector("a"), body.firstChild].find((node) => node?.checkVisibility());
    if (shown) moveFocusTo(shown);
    scrollTo(0, 0);
  }

  function afterSeveral() {
    refreshReviewCount();
    navigate(currentUrlWith({ review: null }), { replace: true });
  }

  function revealReview() {
    reader.revealed = true;
    return update();
  }

  const fail = (error, retry) => fill(body, h(".card", errorState(error, retry)));
  const update = keepCurrent(signal, { load, show, fail, interval: () => 3000 });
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
    [shownId, card, movesFocus] = [null, null, true];
    fill(detail);
    navigate(currentUrlWith({ review: next }), { replace: true });
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !/^\S$/u.test(event.key)) return;
    if (card?.hasOpenForm || event.target.closest("form, input") || root.querySelector("dialog[open]")) return;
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
  fill(root, h("header.heading", h("h1", "Reviews"), tools, keys), filters.node, body);
  addEventListener("keydown", onKey, { signal });
  return async () => {
    filters.refresh();
    if (!query().review) shownId = null;
    const focused = document.activeElement;
    await update();
    const { activeElement: now, body: nothing } = document;
    if (focused !== nothing && (now === nothing || now === split || !now.checkVisibility())) focusWhatIsShown();
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  };
}
