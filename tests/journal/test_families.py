"""Random families of runs, judged by the tools' own log. A failure prints its seed and what the family did."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from journal.families import FAULTS, Family, script

AT_ONCE = 6


def live(lab, seeds, moves):
    """Lets the families live on one worker, which is started again whenever a fault kills it. Counts what happened."""
    lab.model.script = script
    workers, over = [lab.start_ready_worker()], threading.Event()

    def restart():
        while not over.wait(0.05):
            if workers[-1].poll() is not None:
                workers.append(lab.start_worker())

    restarter = threading.Thread(target=restart)
    restarter.start()
    try:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            lives = [pool.submit(Family(lab, seed).live, moves, lambda: len(workers) - 1) for seed in seeds]
    finally:
        over.set()
        restarter.join()
    assert not (failures := [str(life.exception()) for life in lives if life.exception()]), "\n\n".join(failures)
    return sum((life.result() for life in lives), Counter())


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_nothing_is_doubled_or_skipped_and_no_sure_case_is_asked_about(new_lab):
    seen = live(new_lab(), range(12, 48), moves=6)
    print(dict(seen))
    assert {"rerun", "fork", "side by side", "fail", "revise", "cancel", "happened", "retry", *FAULTS} <= seen.keys()
