"""How long the console takes to open a run of 10,000 tasks, in headless Chromium.

    python benchmarks/console.py [--tasks 10000] [--times 5]

It starts servers of its own, on loopback. One task is really run; its rows are then copied, each copy with an input
and an output of its own.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time

import asyncpg
from playwright.sync_api import Browser, sync_playwright
from rig import project_of

from retinue.testing import Harness

_TEAM = """
agents: [{name: classifier, instructions: Judge the post.}]
steps: [{id: classify, agent: classifier, for_each: "${{ input.posts }}"}]
"""

_COPY = """
CREATE TEMPORARY TABLE copies AS
SELECT i, md5(i::text) AS task_id, to_json('Post number ' || i || repeat(', and some more words', 10))::text AS input,
       to_json('Verdict on post ' || i)::text AS output
FROM generate_series(1, {count}) i;

CREATE FUNCTION pg_temp.keep(body text) RETURNS text LANGUAGE sql AS $$
    INSERT INTO retinue.snapshots VALUES (encode(sha256(body::bytea), 'hex'), NULL, length(body), body::bytea)
    ON CONFLICT DO NOTHING;
    SELECT encode(sha256(body::bytea), 'hex')
$$;

CREATE TEMPORARY TABLE original AS SELECT * FROM retinue.tasks WHERE parent_id IS NOT NULL;

INSERT INTO retinue.tasks SELECT copy.* FROM original, copies c, jsonb_populate_record(NULL::retinue.tasks,
    to_jsonb(original) || jsonb_build_object('task_id', c.task_id, 'n', original.n + i, 'key', 'classify.' || i,
        'identity', c.task_id, 'input', pg_temp.keep(c.input), 'output', pg_temp.keep(c.output))) copy;
INSERT INTO retinue.attempts SELECT copy.* FROM retinue.attempts a, copies c,
    jsonb_populate_record(a, jsonb_build_object('task_id', c.task_id)) copy;
INSERT INTO retinue.calls SELECT copy.* FROM retinue.calls a, copies c,
    jsonb_populate_record(a, jsonb_build_object('task_id', c.task_id)) copy;
UPDATE retinue.tasks SET
    input = pg_temp.keep((SELECT json_build_object('posts', json_agg(input::json))::text FROM copies)),
    output = pg_temp.keep((SELECT json_agg(output::json)::text FROM copies))
WHERE parent_id IS NULL;
ANALYZE;
"""

_STAGES = {"tree": "[data-key='classify.99']", "output": ".output .entry", "verdict": ".explanation > *"}

_WATCH = """
window.seen = {};
new MutationObserver(() => {
    for (const [stage, selector] of Object.entries(STAGES)) {
        if (document.querySelector(selector)) requestAnimationFrame(() => (seen[stage] ??= performance.now()));
    }
}).observe(document, { childList: true, subtree: true });
"""


async def widen(url: str, tasks: int) -> None:
    connection = await asyncpg.connect(url)
    await connection.execute(_COPY.format(count=tasks - 1))
    await connection.close()


def open_run(browser: Browser, link: str, run: str) -> dict[str, float]:
    """Milliseconds from the start of navigation, by the page's own clock: at a first visit, then at a later one."""
    address, _, token = link.partition("/sign-in#")
    context = browser.new_context(base_url=address)
    context.request.post("/api/sign-in", data={"token": token})
    page, taken = context.new_page(), {}
    page.add_init_script(_WATCH.replace("STAGES", json.dumps(_STAGES)))
    for visit in ("nothing cached", "assets cached"):
        page.goto(f"/runs/{run}")
        page.wait_for_function("() => seen.tree && seen.output && seen.verdict", timeout=120_000)
        taken |= {f"{stage}, {visit}": at for stage, at in page.evaluate("seen").items()}
    began = time.perf_counter()
    page.locator(".line.more").dispatch_event("click")
    page.wait_for_selector("[data-key='classify.199']")
    taken["the next 100 tasks"] = (time.perf_counter() - began) * 1000
    context.close()
    return taken


def measure(harness: Harness, tasks: int, times: int) -> list[dict[str, float]]:
    harness.model.script = lambda ask: "Fine."
    worker = harness.start_worker()
    run = harness.run("wide", {"posts": ["Hello"]}).run_id
    worker.kill()
    harness.call(widen(harness.env["RETINUE_DATABASE_URL"], tasks))
    command = [sys.executable, "-m", "retinue", "console", "--port", "0"]
    with subprocess.Popen(command, cwd=harness.project, env=harness.env, stdout=subprocess.PIPE, text=True) as console:
        try:
            link = next(line for line in console.stdout if "#" in line).split()[-1]
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                return [open_run(browser, link, run) for _ in range(times)]
        finally:
            console.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=10_000, help="at least 200")
    parser.add_argument("--times", type=int, default=5)
    given = parser.parse_args()
    with project_of({"workflows/wide.yaml": _TEAM}) as harness:
        openings = measure(harness, given.tasks, given.times)
    for stage in openings[0]:
        taken = [opening[stage] for opening in openings]
        print(f"{stage:<24} median {statistics.median(taken):5.0f} ms, worst {max(taken):5.0f} ms")


if __name__ == "__main__":
    main()
