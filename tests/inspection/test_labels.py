"""Labels, and runs in which some tasks failed."""

import json
import uuid

import pytest
from lab import until

from retinue import RetinueError

BILLED = """
labels: {customer: "${{ input.customer }}", plan: 2, region: "${{ input.region | default(none) }}"}
agents: [{name: clerk}, same]
steps:
  - {id: ask, agent: clerk, prompt: Hello}
  - {id: echo, agent: same, input: "${{ run.labels }}"}
"""
INVOICES = """
agents: [work, same]
steps:
  - id: each
    for_each: ${{ input }}
    on_failure: continue
    steps: [{id: work, agent: work, input: "${{ item }}"}]
  - {id: sum, agent: same, input: "${{ steps.each }}"}
"""
LABELLED_PYTHON = """
from retinue import Run, team

@team
async def inner_labelled(run: Run):
    return run.labels

@team(labels={"shop": "no. ${{ input.shop }}"})
async def labelled(run: Run, shop: int):
    return [run.labels, await run.call(inner_labelled)]
"""
KEY, NEW_KEY = "a" * 32, "b" * 32


@pytest.fixture
def team(lab):
    lab.model.script = lambda ask: "fine"
    return lab.team(BILLED)


def ids(found):
    return sorted(run.run_id for run in found)


def groups(stats):
    return {row.name: row.count for row in stats.groups}


def memo_of(lab, run):
    return lab.call(lab.call(lab.handle(run).describe()).memo()).get("retinue.labels")


def test_runs_are_found_and_summed_up_by_their_labels(lab, team):
    first = lab.json("run", team, "-i", "customer=acme", "--label", "region=eu=west", "--label", "plan=")
    assert first["labels"] == first["output"] == {"customer": "acme", "region": "eu=west"}
    first = first["run_id"]
    second, other = (lab.start(team, {"customer": name}) for name in ("acme", "acme corp"))
    assert lab.wait(other).labels == memo_of(lab, other) == {"customer": "acme corp", "plan": "2"}
    lab.wait(second)

    def runs(**labels):
        return ids(lab.do.runs(team=team, labels=labels))

    assert runs(customer="acme") == sorted([first, second])
    assert runs(customer="acme", plan=2) == [second]
    assert runs(customer=["acme corp", "acme"], plan="2") == sorted([second, other])
    assert runs(customer="Acme") == runs(nothing="acme") == []
    assert [task.run_id for task in lab.do.tasks(team=team, labels={"region": "eu=west"}, step="ask")] == [first]
    assert "customer=acme region=eu=west" in lab.cli("runs", "--team", team, "--label", "region=eu=west").stdout

    stats = lab.do.stats(team=team, group_by="customer")
    assert (groups(stats), stats.label_names) == ({"acme": 2, "acme corp": 1}, ["customer", "plan", "region"])
    assert [row.usage.usd for row in stats.groups] == pytest.approx([stats.teams[0].usage.usd * n / 3 for n in (2, 1)])
    assert groups(lab.do.stats(team=team, labels={"customer": "acme"}, group_by="region")) == {"eu=west": 1, "": 1}
    with pytest.raises(RetinueError, match="Did you mean 'customer'"):
        lab.do.stats(team=team, group_by="custmer")


def test_a_rerun_keeps_labels_and_a_fork_works_out_the_teams_anew(lab, team):
    run = lab.run(team, {"customer": "acme"}, labels={"ticket": "T-1"}).run_id
    assert lab.wait(lab.do.rerun(run)).labels == {"customer": "acme", "plan": "2", "ticket": "T-1"}
    fork = lab.wait(lab.do.fork(run, {"customer": "bolt"}, labels={"plan": "", "trial": "yes"}))
    assert fork.labels == fork.output == {"customer": "bolt", "ticket": "T-1", "trial": "yes"}
    assert lab.do.verify(run).ok

    lab.sql("UPDATE retinue.runs SET labels = '{customer=bolt}' WHERE run_id = $1", run)
    assert "labels" in lab.do.verify(run).problems[0].message
    lab.sql("UPDATE retinue.runs SET labels = '{customer=acme,plan=2,ticket=T-1}' WHERE run_id = $1", run)


def test_a_masked_label_is_not_shown_and_confirms_no_guess(lab, team):
    ann, bob = (lab.start(team, {"customer": f"{name}@example.org"}) for name in ("ann", "bob"))
    lab.wait(bob)
    assert lab.wait(ann).output["customer"] == "ann@example.org"
    assert lab.do.summary(ann).labels["customer"] == memo_of(lab, ann)["customer"] == "[email]"
    assert "ann@" not in json.dumps([event.payload for event in lab.events(ann)])
    assert groups(lab.do.stats(team=team, group_by="customer")) == {"[email]": 1, "[email] 2": 1}
    for ask in (lab.do.runs, lab.do.tasks, lab.do.stats, lab.do.reviews):
        with pytest.raises(RetinueError, match="needs --reveal"):
            ask(labels={"customer": "ann@example.org"})
    assert not lab.events(ann, "content_revealed")

    [found] = lab.do.runs(team=team, labels={"customer": "ann@example.org"}, reveal=True)
    assert (found.run_id, found.labels["customer"]) == (ann, "ann@example.org")
    assert "bob@example.org" in groups(lab.do.stats(team=team, group_by="customer", reveal=True))
    assert [len(lab.events(run, "content_revealed")) for run in (ann, bob)] == [2, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"two words": "a"}, "cannot be the name"),
        ({"a=b": "c"}, "cannot be the name"),
        ({"a": "x" * 201}, "at most 200"),
        ({"a": "one\ntwo"}, "one line"),
        ({"a": ["b"]}, "text or a number"),
        (["a=b"], "names with values"),
        ({f"a{number}": "b" for number in range(19)}, "at most 20"),
    ],
)
def test_bad_labels_are_refused(lab, team, labels, message):
    with pytest.raises(RetinueError, match=message):
        lab.start(team, {"customer": "acme"}, labels=labels)


def test_a_filter_with_no_value_and_a_team_with_a_bad_label_are_refused(lab):
    with pytest.raises(RetinueError, match="has no value"):
        lab.do.runs(labels={"customer": ""})
    for labels, message in [("{a: '${{ steps.x }}'}", ":1.*unknown name 'steps'"), ("{a b: c}", ":1.*cannot be the")]:
        with pytest.raises(RetinueError, match=message):
            lab.start(name := lab.team(f"labels: {labels}\nagents: [same]"))
        (lab.project / f"workflows/{name}.yaml").unlink()


def test_a_run_says_how_many_of_its_tasks_failed(lab):
    team = lab.team(INVOICES)
    whole, partial = lab.start(team, ["a"]), lab.start(team, ["bad 1", "b", "bad 2"])
    assert "The run succeeded, but 2 tasks failed." in lab.cli("wait", partial).stderr
    assert (lab.wait(whole).failed_tasks, lab.wait(partial).status) == (0, "succeeded")
    assert ids(lab.do.runs(team=team, status="failed,partial")) == [partial]
    assert len(lab.do.runs(team=team, status="succeeded")) == 2
    assert [(row.failed, row.partial) for row in lab.do.stats(team=team).teams] == [(0, 1)]
    with pytest.raises(RetinueError, match="no status 'partial'"):
        lab.do.tasks(status="partial")

    lab.do.fail(whole, "each.0")
    lab.mark("fixed")
    assert lab.wait(lab.do.rerun(partial)).failed_tasks == 0
    assert [(run.run_id, run.failed_tasks) for run in lab.do.runs(team=team, status="partial")] == [(whole, 1)]


def test_runs_are_found_by_the_version_of_an_agent(lab, team):
    old = lab.run(team, {"customer": "acme"}).run_id
    new = lab.wait(lab.do.fork(old, instructions={"clerk": "Be brief."})).run_id
    versions = [row.version for row in lab.do.stats(team=team, agent="clerk").versions]
    assert [ids(lab.do.runs(team=team, agent=f"clerk@{version[:8]}")) for version in versions] == [[old], [new]]
    assert ids(lab.do.tasks(team=team, agent=f"clerk@{versions[1].upper()}")) == [new]


@pytest.mark.slow
def test_a_schedule_labels_its_runs_and_shows_its_last_result(lab):
    team, customer = lab.team(INVOICES.replace("${{ input }}", "[a, bad]")), uuid.uuid4().hex[:8] + "x"
    lab.cli("schedule", "create", team, "--cron", "@yearly", "--label", f"customer={customer}")
    try:
        [listed] = until(lambda: lab.do.schedules(labels={"customer": customer}))
        assert (listed.last_run, lab.do.schedules(labels={"customer": "nobody"})) == (None, [])
        run = lab.do.trigger_schedule(team)
        until(lambda: lab.do.runs(labels={"customer": customer}, status="partial"))
        assert memo_of(lab, run) == {"customer": customer}
        assert f"succeeded, 1 task failed  customer={customer}" in lab.cli("schedule", "list").stdout
    finally:
        lab.do.remove_schedule(team)


@pytest.mark.slow
def test_labels_come_from_a_plain_clients_memo_and_from_wrap(lab):
    def start(labels):
        run, queue = f"memo-{uuid.uuid4().hex[:8]}", lab.env["RETINUE_TASK_QUEUE"]
        given = ["--input", '{"agent": "same"}', "--memo", f"retinue.labels={labels}"]
        lab.temporal("workflow", "start", "--type", "one", "-t", queue, "-w", run, *given)
        until(lambda: lab.sql("SELECT 1 FROM retinue.runs WHERE run_id = $1", run))
        return lab.wait(run)

    assert start('{"customer": "acme"}').labels == {"customer": "acme"}
    assert "names with values" in start('["acme"]').error
    assert json.loads(lab.cli("wrap", "--label", "by=hand", "--json", "--", "true").stdout)["labels"] == {"by": "hand"}


@pytest.mark.slow
def test_labels_are_encrypted_and_outlive_a_new_key_and_an_archive_but_not_forget(new_lab, tmp_path):
    lab = new_lab(files={"workflows/labelled.py": LABELLED_PYTHON})
    runs = []
    for key in ("", KEY, f"{NEW_KEY},{KEY}"):
        lab.env["RETINUE_KEY"] = key
        runs.append(lab.json("run", "labelled", "-i", "shop=7", "--label", "customer=walrus"))
    labels = {"customer": "walrus", "shop": "no. 7"}
    assert [run["output"] for run in runs] == [[labels, labels]] * 3
    plain, old, new = (run["run_id"] for run in runs)
    for table in ("runs", "events"):
        holders = lab.sql(f"SELECT DISTINCT run_id FROM retinue.{table} row WHERE row::text LIKE '%walrus%'")
        assert [run_id for (run_id,) in holders] == [plain]
    assert "walrus" not in lab.temporal("workflow", "describe", "-w", new)

    def found():
        return [run["run_id"] for run in lab.json("runs", "--label", "customer=walrus")]

    assert found() == [new, old, plain]
    assert [(row["name"], row["count"]) for row in lab.json("stats", "--by", "customer")["groups"]] == [("walrus", 3)]

    lab.cli("export", old, path := tmp_path / "run.jsonl")
    lab.cli("archive", old)
    assert found() == [new, plain]
    lab.cli("import", path)
    assert found() == [new, old, plain]

    lab.cli("forget", plain, "--yes")
    assert not lab.sql("SELECT 1 FROM retinue.runs row WHERE row::text LIKE '%walrus%'")
    assert [lab.json("verify", run)["ok"] for run in (plain, old, new)] == [True] * 3
    lab.env["RETINUE_KEY"] = ""
    assert lab.json("runs")[0]["labels"] == {"customer": "[encrypted]", "shop": "[encrypted]"}
