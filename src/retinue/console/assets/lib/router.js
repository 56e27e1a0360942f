// Draws the page that the URL names.
//
// A page is a function of `{ root, name, signal }`. It may return a function, which is then called when only the
// query changes. `signal` aborts when the page is left.

import { failure, loading } from "../parts/states.js";
import { address } from "./api.js";
import { fill, h } from "./dom.js";

let route;

export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** This page's URL, with some of the query changed. */
export const here = (changes) => address(location.pathname, { ...query(), ...changes });

export function go(url, { replace = false } = {}) {
  history[replace || url === location.pathname + location.search ? "replaceState" : "pushState"](null, "", url);
  route();
}

export function setTitle(...parts) {
  document.title = [...parts, "Retinue"].join(" · ");
}

export function startRouter(main, pages, onSection) {
  let current;
  route = async () => {
    if (current?.path === location.pathname && current.onQuery) return current.onQuery();
    const [, first, name] = location.pathname.split("/");
    const [section, root, left] = [first || "runs", h(".page", loading()), new AbortController()];
    if (current) main.focus({ preventScroll: true });
    current?.left.abort();
    const page = (current = { path: location.pathname, left });
    fill(main, root);
    scrollTo(0, 0);
    onSection(section);
    try {
      page.onQuery = await pages[section]({ root, name: name && decodeURIComponent(name), signal: left.signal });
    } catch (error) {
      left.abort();
      fill(root, failure(error, route));
    }
  };
  addEventListener("popstate", route);
  addEventListener("click", (event) => {
    const link = event.target.closest?.("a[href^='/']:not([download], [target])");
    if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  route();
}
