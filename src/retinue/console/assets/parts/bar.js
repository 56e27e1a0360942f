// The bar at the top of every page.

import { get, post, session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { button, menu } from "./controls.js";
import { icon } from "./icons.js";

const SECTIONS = [
  ["runs", "runs", "Runs"],
  ["reviews", "inbox", "Reviews"],
  ["diff", "diff", "Compare"],
  ["stats", "stats", "Stats"],
];
const MOST_COUNTED = 20;

const waiting = h("span.count");

export const countReviews = poll(
  new AbortController().signal,
  () => 10_000,
  async () => {
    const { length } = await get("/reviews", { limit: MOST_COUNTED + 1 });
    fill(waiting, length > MOST_COUNTED ? `${MOST_COUNTED}+` : length || null);
  },
);

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme = next;
  if (next === system) (delete localStorage.theme, delete document.documentElement.dataset.theme);
}

/** Returns a function that marks a section as the current one. */
export function drawBar(bar) {
  const links = SECTIONS.map(([section, symbol, label]) =>
    h("a", { href: `/${section}` }, icon(symbol), h("span", label), section === "reviews" && waiting),
  );
  fill(
    bar,
    h("a.brand", { href: "/runs" }, h("img", { src: new URL("../icon.svg", import.meta.url), alt: "" }), "Retinue"),
    h("nav", { "aria-label": "Sections" }, links),
    h("span.pill.lost", { "data-status": "retrying", role: "status" }, icon("warning"), "Reconnecting"),
    menu(
      `Signed in as ${session.name}`,
      [h("span.avatar", [...session.name][0].toUpperCase()), h("span.clip", session.name)],
      h("p.muted.small", `${words(session.role)} role`),
      button("theme", "Switch theme", switchTheme),
      h("a.button", { href: "/api/openapi.json", target: "_blank" }, icon("code"), "OpenAPI description"),
      button("leave", "Sign out", () => post("/sign-out").then(() => location.assign("/sign-in"))),
    ),
  );
  countReviews();
  return (section) => links.forEach((link) => (link.ariaCurrent = link.pathname === `/${section}` ? "page" : null));
}
