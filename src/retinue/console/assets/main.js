import { get, session } from "./lib/api.js";
import { startRouter } from "./lib/router.js";
import diff from "./pages/diff.js";
import reviews from "./pages/reviews.js";
import run from "./pages/run.js";
import runs from "./pages/runs.js";
import stats from "./pages/stats.js";
import { drawBar } from "./parts/bar.js";
import { failure } from "./parts/states.js";

const pages = { runs: (page) => (page.name ? run(page) : runs(page)), reviews, diff, stats };

const main = document.getElementById("main");
try {
  Object.assign(session, await get("/me"));
  startRouter(main, pages, drawBar(document.getElementById("bar")));
} catch (error) {
  main.replaceChildren(failure(error, () => location.reload()));
}
