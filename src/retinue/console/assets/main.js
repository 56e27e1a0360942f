import { get, session } from "./lib/api.js";
import { startRouter } from "./lib/router.js";
import { drawBar } from "./parts/bar.js";
import { failure } from "./parts/states.js";

const pages = {
  runs: (name) => (name ? import("./pages/run.js") : import("./pages/runs.js")),
  reviews: () => import("./pages/reviews.js"),
  diff: () => import("./pages/diff.js"),
  stats: () => import("./pages/stats.js"),
};

const main = document.getElementById("main");
try {
  Object.assign(session, await get("/me"));
  startRouter(main, pages, drawBar(document.getElementById("bar")));
} catch (error) {
  main.replaceChildren(failure(error, () => location.reload()));
}
