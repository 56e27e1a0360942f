"""A worker that stands by while another works."""

import re

import pytest
from lab import Hold, attempts, until


@pytest.mark.slow
def test_it_imports_what_the_other_uses_before_it_has_a_task(new_lab):
    lab, hold = new_lab(), Hold()
    lab.model.script = lambda ask: (len(lab.model.asks) == 1 and hold()) or "done"
    first = lab.start_ready_worker()
    run = lab.start(lab.team("agents: [{name: a}]"), "hi")
    hold.wait()
    lab.env["PYTHONPROFILEIMPORTTIME"] = "1"
    lab.start_ready_worker(fresh=True)
    for module in ("retinue.agents.pydantic_ai.declared", "pydantic_ai.providers.openai"):
        until(lambda module=module: re.search(rf"\| +{module}\n", lab.worker_log()))
    assert len(lab.model.asks) == 1

    first.kill()
    [task] = lab.wait(run).tasks
    hold.release()
    assert attempts(task) == ["interrupted", "succeeded"]
