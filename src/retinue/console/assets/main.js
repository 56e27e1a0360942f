// The entry point: loads the session, draws the top bar and starts the router.

import { get, session } from "./lib/api.js";
import { watchConnection } from "./lib/connection.js";
import { startRouter } from "./lib/router.js";
import { calibratePage } from "./pages/calibrate.js";
import { diffPage } from "./pages/diff.js";
import { evalsPage } from "./pages/evals.js";
import { reviewsPage } from "./pages/reviews.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { statsPage } from "./pages/stats.js";
import { drawTopBar } from "./parts/bar.js";
import { errorState } from "./parts/states.js";

const pages = {
  runs: (page) => (page.name ? runPage(page) : runsPage(page)),
  reviews: reviewsPage,
  diff: diffPage,
  stats: statsPage,
  evals: evalsPage,
  calibrate: calibratePage,
};

const main = document.getElementById("main");
watchConnection();
try {
  Object.assign(session, await get("/me"));
  startRouter(main, pages, drawTopBar(document.getElementById("bar")));
} catch (error) {
  main.replaceChildren(errorState(error, () => location.reload()));
}
