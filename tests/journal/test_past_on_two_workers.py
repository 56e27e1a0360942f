"""A task moves between workers, so what one has kept of its past goes out of date."""

import pytest
from journal.past_lab import FILES, TEAM, again_and_again, approve
from lab import by_key, until


class TwoWorkers:
    """Two workers of one slot each. One is kept busy, so all work goes to the other."""

    def __init__(self, lab):
        self._lab, self._number = lab, 0
        lab.start_worker("--slots", "1")
        self.occupy_free_one()
        self.wait_until_occupied()
        lab.start_worker("--slots", "1")

    def occupy_free_one(self):
        self._number += 1
        run = self._lab.start("one", {"agent": "work", "input": f"slow{self._number}"})
        until(lambda: self._lab.call(self._lab.handle(run).describe()).raw_description.pending_activities)

    def wait_until_occupied(self):
        until(lambda: self._lab.marks(f"waiting-slow{self._number}"))

    def free_other_one(self):
        self.wait_until_occupied()
        self._lab.mark(f"slow{self._number - 1}")


def workers_of(lab, run):
    ids = lab.sql(
        "SELECT worker_id FROM retinue.attempts WHERE task_id = $1 ORDER BY number", by_key(run)["lead"].task_id
    )
    return "".join("a" if one == ids[0] else "b" for one in ids)


@pytest.mark.slow
def test_a_worker_catches_up_with_what_another_did_meanwhile(new_lab):
    lab = new_lab(files=FILES)
    workers, lab.model.script = TwoWorkers(lab), again_and_again
    run = lab.start(lab.team(TEAM % "declared"), "pay 4")
    approve(lab, run)
    for approvals in (2, 1):
        lab.reviews(run)
        workers.occupy_free_one()
        workers.free_other_one()
        approve(lab, run, approvals)
    ended = lab.wait(run)
    assert (ended.output, workers_of(lab, ended), lab.marks("pay")) == ("done", "aabba", ["1", "2", "3", "4"])
    assert [ask.turn for ask in lab.model.asks] == [1, 2, 3, 4, 5]
    turns = [key.removeprefix("turn.") for key in lab.marks("replayed") if key.count(".") == 1]
    assert "".join(turns) == "1" + "12" + "3" + "234"


@pytest.mark.slow
def test_a_worker_does_not_replay_what_a_failure_elsewhere_has_taken_out(new_lab):
    lab = new_lab(files=FILES)
    workers = TwoWorkers(lab)
    run = lab.start(lab.team(TEAM % "declined_at_first"), {})
    lab.reviews(run)
    workers.occupy_free_one()
    workers.free_other_one()
    approve(lab, run)
    until(lambda: lab.marks("waiting-fail"))
    workers.occupy_free_one()
    lab.mark("fail")
    workers.free_other_one()
    ended = lab.wait(run)
    assert (ended.output, workers_of(lab, ended)) == ("sent", "aba")
