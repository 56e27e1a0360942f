"""Cases that are saved, edited and read again, or come as a table."""

import pytest
from evals.moderating import NEW, OTHER, classifier, counts, evaluate, moderation

from retinue import RetinueError
from retinue.evals.case_files import read_case_file, write_case_file
from retinue.testing import Call

OUTPUT = {"type": "object", "properties": {"verdict": {"enum": ["allow", "remove"]}}}


def read(tmp_path, name, content, output=OUTPUT):
    (tmp_path / name).write_bytes(content.encode())
    return read_case_file(tmp_path / name, None, output)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "input,expected\n007,allow\nb,\n"),
        ("a.CSV", "\ufeffInput;Expected\r\n007;Allow\r\n;\r\nb;\r\n"),
        ("a.csv", 'input,expected\n007,"{""verdict"": ""allow""}"\nb,\n'),
        ("a.tsv", "input\texpected.verdict\n007\tallow\nb\t\n"),
        ("a.csv", "input,Verdict\n007,allow\nb,\n"),
        ("a.yaml", "\ufeffcases:\r\n- {input: '007', expected: {verdict: allow}}\r\n- input: b\r\n"),
        ("a.yml", "- {input: '007', expected: {verdict: allow}}\n- input: b\n"),
        ("a.jsonl", '{"input": "007", "expected": {"verdict": "allow"}}\n\n{"input": "b"}\n'),
    ],
)
def test_all_forms_give_the_same_cases(tmp_path, name, content):
    cases = [(entry.input, entry.expected) for entry in read(tmp_path, name, content).entries]
    assert cases == [("007", {"verdict": "allow"}), ("b", None)]


def test_other_columns_are_the_input(tmp_path):
    [entry] = read(tmp_path, "a.csv", "id,text,author,verdict\np1,Hi,Al,allow\n").entries
    assert (entry.name, entry.input, entry.expected) == ("p1", {"text": "Hi", "author": "Al"}, {"verdict": "allow"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nHi,allow\n", "Name the one with the right outputs `expected`"),
        ("a.csv", "input,expcted\nHi,allow\n", "'expcted'.* Did you mean 'expected'"),
        ("a.csv", "input,expected\n,allow\n", "case 1 has no input"),
        ("a.csv", "input,expected\n", "it has no cases"),
        ("a.yaml", "cases:\n- input: a\n  expect: b\n", "a.yaml:3: unknown key 'expect'. Did you mean 'expected'"),
        ("a.json", '[{"expected": 1}]', "input: Field required"),
        ("a.txt", "", "cases come as"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(RetinueError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", ["cases.yaml", "cases.json"])
def test_any_value_comes_back_as_it_was_saved(tmp_path, name):
    texts = ["1e3", "0o7", "1_000", "null", "No", "2025-03-01", "", " a\n\n b \r\n", "\0\x85\u2028\ud800資", "<<", "="]
    values = [*texts, dict.fromkeys(texts, 1), 10**30, 1e-7, 1e22, [True, None, []]]
    write_case_file(tmp_path / name, "a", [{"input": value} for value in values])
    assert [entry.input for entry in read_case_file(tmp_path / name).entries] == values


@pytest.mark.slow
def test_saved_cases_are_masked_and_bring_their_calls(lab):
    team, address = lab.team("agents: [{name: mailer, tools: [send_mail]}]"), "kim@example.com"
    lab.model.script = lambda ask: Call("send_mail", to=ask.prompt) if ask.turn == 1 else ask.news[0]
    run, path = lab.run(team, address).run_id, lab.project / f"evals/{team}.yaml"
    lab.cli("eval", team, "--agent", "mailer", "--save", path)
    assert address not in path.read_text()
    assert "may have been edited" in lab.cli("eval", team, "--save", path, status=2).stderr
    path.write_text(path.read_text().replace("baseline:", "expected:"))
    assert lab.json("eval", team, "--cases", path, "--latest", "--fail-under", "1")["candidates"][0]["passed"] == 1
    assert (lab.marks("mail"), lab.events(run, "content_revealed")) == ([address], [])

    lab.do.save_cases(team, revealed := path.with_suffix(".json"), agent="mailer", reveal=True)
    assert (address in revealed.read_text(), len(lab.events(run, "content_revealed"))) == (True, 1)
    report = evaluate(lab, team, cases=revealed)
    assert address not in lab.do.eval_case(report.run_id, 1).model_dump_json()


@pytest.mark.slow
def test_a_table_needs_no_recorded_run_and_may_fill_several_pages(lab, tmp_path):
    team, lab.model.script = moderation(lab), classifier(other={5, 251})
    rows = "".join(f"post {number},{'allow' if number % 3 else 'remove'}\n" for number in range(252))
    (path := tmp_path / "posts.csv").write_text(f"input,expected\n{rows}")
    report = evaluate(lab, team, agent="classifier", cases=path, candidates=[{"model": NEW}, {"model": OTHER}])
    assert [counts(one) for one in report.candidates] == [{"passed": 252}, {"passed": 250, "failed": 2}]
    assert [(one.case, one.change) for one in report.notable] == [(6, "regression"), (252, "regression")]
    assert lab.do.eval_case(report.run_id, 252).input == "post 251"

    path.write_text("input,expected\npost 1,alow\n")
    with pytest.raises(RetinueError, match="alow"):
        lab.do.start_eval(team, agent="classifier", cases=path)
