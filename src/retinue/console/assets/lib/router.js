// Draws the page that the URL names.
//
// A page is a function of `{ root, name, signal }`. It may return a function, which is then called when only the
// query changes. `signal` aborts when the page is left.

import { errorState, loading } from "../parts/states.js";
import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";

let route;

/** The parameters of this page's URL. */
export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** This page's URL, with some of the query changed. */
export function currentUrlWith(changes) {
  const parameters = new URLSearchParams(location.search);
  const current = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  return withQuery(location.pathname, { ...current, ...changes });
}

/** Shows a URL of the console without loading the document again. */
export function navigate(url, { replace = false } = {}) {
  history[replace || url === location.pathname + location.search ? "replaceState" : "pushState"](null, "", url);
  route();
}

/** Sets the title of the browser's tab. */
export function setTitle(...parts) {
  document.title = [...parts, "Retinue"].join(" · ");
}

/** Draws the current page into `main`, and from then on handles links and the Back button. */
export function startRouter(main, pages, onSection) {
  let current;
  route = async () => {
    if (current?.path === location.pathname && current.onQuery) return current.onQuery();
    const [, first, name] = location.pathname.split("/");
    const [section, root, leaving] = [first || "runs", h(".page", loading()), new AbortController()];
    if (current) main.focus({ preventScroll: true });
    current?.leaving.abort();
    const page = { path: location.pathname, leaving };
    current = page;
    fill(main, root);
    scrollTo(0, 0);
    onSection(section);
    try {
      page.onQuery = await pages[section]({ root, name: name && decodeURIComponent(name), signal: leaving.signal });
    } catch (error) {
      leaving.abort();
      fill(root, errorState(error, route));
    }
  };
  addEventListener("popstate", route);
  addEventListener("click", (event) => {
    const link = event.target.closest?.("a[href^='/']:not([download], [target])");
    if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(link.getAttribute("href"));
  });
  route();
}
