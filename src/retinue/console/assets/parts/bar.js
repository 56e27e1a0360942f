// The bar at the top of every page.

import { get, post, session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { humanize } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { button, menu } from "./controls.js";
import { icon } from "./icons.js";

const SECTIONS = [
  ["runs", "runs", "Runs"],
  ["reviews", "inbox", "Reviews"],
  ["diff", "diff", "Compare"],
  ["stats", "stats", "Stats"],
  ["evals", "shield", "Evals"],
];
const MAX_COUNTED = 20;

const reviewCount = h("span.count");

/** Updates the number of open reviews in the bar now. It also updates by itself. */
export const refreshReviewCount = poll(
  new AbortController().signal,
  () => 10_000,
  async () => {
    const { length } = await get("/reviews", { limit: MAX_COUNTED + 1 });
    fill(reviewCount, length > MAX_COUNTED ? `${MAX_COUNTED}+` : length || null);
  },
);

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme = next;
  if (next === system) {
    delete localStorage.theme;
    delete document.documentElement.dataset.theme;
  }
}

/** Draws the bar, and returns a function that marks a section as the current one. */
export function drawTopBar(bar) {
  const links = SECTIONS.map(([section, iconName, label]) =>
    h("a", { href: `/${section}` }, icon(iconName), h("span", label), section === "reviews" && reviewCount),
  );
  fill(
    bar,
    h("a.brand", { href: "/runs" }, h("img", { src: new URL("../icon.svg", import.meta.url), alt: "" }), "Retinue"),
    h("nav", { "aria-label": "Sections" }, links),
    menu(
      `Signed in as ${session.name}`,
      [h("span.avatar", [...session.name][0].toUpperCase()), h("span.clip", session.name)],
      h("p.muted.small", `${humanize(session.role)} role`),
      session.teams && h("p.muted.small", `Only ${session.teams.join(", ")}`),
      button("theme", "Switch theme", switchTheme),
      h("a.button", { href: "/api/openapi.json", target: "_blank" }, icon("code"), "OpenAPI description"),
      !session.by_proxy && button("leave", "Sign out", () => post("/sign-out").then(() => location.assign("/sign-in"))),
    ),
  );
  refreshReviewCount();
  return (section) => {
    for (const link of links)
      link.ariaCurrent = link.pathname === `/${section === "calibrate" ? "evals" : section}` ? "page" : null;
  };
}
