"""`--text`: what it matches, and that its index hides none of that."""

import random

import pytest
from lab import until

from retinue import RetinueError
from retinue.inspection.search import SearchText, grams_of, index_entry

MATCHES = [
    ("late invoice", "The invoice from Acme is late."),
    ('"from acme" late', "The invoice from\nAcme is late."),
    ("4711", "Order 20471103"),
    ("48600", "We took 148,600,123 in all"),
    ("1,234.5", "1234.567"),
    ("48.6 million", "48,600,000"),
    ("sold 1234.5", "It sold 1.234,50 tons"),
    ("4860万", "48.6 million"),
    ('"total due: 5"', "**Total** _due_: `5`"),
    ("unpaid", "*un*paid"),
    ('"see the terms first"', "See [the terms](https://example.org/a) first"),
    ("example.org/a", "See [the terms](https://example.org/a) first"),
    ('"one two"', "- one\n- two"),
    ("snake_case", r"snake\_case"),
    ("报告第三页", "見[報告](https://example.org)第\n三頁"),
    ("表", "便宜手表"),
    ("x", "box"),
    ("CAFÉ", "cafe\u0301s"),
    ("c++", "in C++ too"),
    ("it's", "It\u2019s"),
    ('5"', 'a 5" disk'),
]
MISSES = [
    ("late invoice", "The invoice is here."),
    ('"invoice late"', "The invoice is late."),
    ("h_o", "who"),
    ("1.5", "15"),
    ("48.6 million", "48.6 billion"),
    ("a.c", "abc"),
]
EACH = "agents: [same]\nsteps: [{id: say, agent: same, for_each: '${{ input }}'}]"


def matches(text, content):
    return SearchText(text).find("", {"input": content}, lambda value: value) is not None


def index_lets_through(lab, pairs):
    rows = lab.sql(
        """SELECT query IS NULL OR array_to_tsvector(string_to_array(entry, ' ')) @@ query::tsquery
           FROM unnest($1::text[], $2::text[]) given (query, entry)""",
        [SearchText(text).index_query() for text, _ in pairs],
        [index_entry([grams_of(content)]) for _, content in pairs],
    )
    return [fits for (fits,) in rows]


def until_indexed(lab, run):
    waiting = "SELECT FROM retinue.search_backlog b JOIN retinue.tasks t ON t.task_id = b.root_id WHERE run_id = $1"
    until(lambda: not lab.sql(waiting, run))


def test_what_matches_and_what_does_not(lab):
    assert [pair for pair in MATCHES if not matches(*pair)] == []
    assert [pair for pair in MISSES if matches(*pair)] == []
    assert all(index_lets_through(lab, MATCHES))
    assert not any(index_lets_through(lab, [MISSES[0], ("walrus", "wall russet"), ("4711", "471 711")]))


def test_the_index_lets_every_match_through(lab):
    chance = random.Random(1)
    pieces = [*"abAB12 0,.'*_[]\\-|\n手錶。\uff0cßİéक्:&!😀", "](u)", "  ", "万", ",000", " million", "\u200b", "\ufb01"]
    pairs = []
    while len(pairs) < 1500:
        parts = chance.choices(pieces, k=10)
        start = chance.randrange(8)
        text = "".join(part for part in parts[start : start + chance.randint(1, 7)] if chance.random() < 0.8)
        if text.strip("\u200b \n") and matches(text := chance.choice([text, f'"{text}"']), content := "".join(parts)):
            pairs.append((text, content))
    assert [pair for pair, fits in zip(pairs, index_lets_through(lab, pairs), strict=True) if not fits] == []


def test_a_long_text_is_refused():
    with pytest.raises(RetinueError, match="2,000 characters"):
        SearchText("a " * 2000)


@pytest.mark.slow
def test_a_search_finds_the_same_before_and_after_indexing(lab):
    team = lab.team(EACH + "\noutput: done")
    texts = ["**Acme** owes 12,400", "Write to ann@example.org", "acme " + "x" * 2**20 + " heron", *["filler"] * 3]
    run = lab.run(team, texts, labels={"customer": "pelican"}).run_id
    until_indexed(lab, run)
    lab.do.fail(run, "say.3", reason="A walrus wrote it.")

    def check():
        def keys(text, **more):
            return [task.key for task in lab.do.tasks(team=team, text=text, **more)]

        assert keys('"acme owes" 240') == keys("say.0 acme") == ["say.0"]
        assert keys("acme") == ["say.2", "say.0"]
        assert (keys("heron"), keys("walrus filler"), keys("egret")) == (["say.2"], ["say.3"], [])
        assert (keys("ann@"), keys("ann@", reveal=True), keys('"to [email]"')) == ([], ["say.1"], ["say.1"])
        assert keys("filler", limit=1, offset=2) == ["say.3"]
        assert [found.run_id for found in lab.do.runs(team=team, text="pelican done")] == [run]

    check()
    lab.sql("INSERT INTO retinue.search_backlog SELECT root_id, 0, 'infinity' FROM retinue.runs WHERE run_id = $1", run)
    check()


@pytest.mark.slow
def test_a_search_reads_only_what_the_index_lets_through_and_forget_empties_that(lab):
    run = lab.run(team := lab.team(EACH), ["cormorant", "albatross"]).run_id
    until_indexed(lab, run)
    candidates = """SELECT key FROM retinue.tasks
        WHERE n IN (SELECT retinue.tasks_to_search($1::text::tsquery)) AND run_id = $2 ORDER BY key"""
    query = SearchText("cormorant").index_query()
    assert [key for (key,) in lab.sql(candidates, query, run)] == ["", "say.0"]
    lab.history(run)
    lab.do.forget(run)
    assert not lab.sql("SELECT FROM retinue.search_index WHERE grams @@ 'corm & mora'")
    until_indexed(lab, run)
    assert (lab.sql(candidates, query, run), len(lab.do.tasks(team=team, text="say.1"))) == ([], 1)


@pytest.mark.slow
def test_encrypted_content_is_searched_and_never_indexed(new_lab):
    lab = new_lab(env={"RETINUE_KEY": "k" * 32})
    worker = lab.start_ready_worker()
    secret = lab.run(lab.team(EACH), ["cormorant"]).run_id
    lab.history(secret)
    worker.kill()
    del lab.env["RETINUE_KEY"]
    lab.start_ready_worker()
    until(lambda: lab.sql("SELECT FROM retinue.search_backlog WHERE free_at = 'infinity'"))
    assert not lab.sql("TABLE retinue.search_index")
    assert [task.run_id for task in lab.do.tasks(text="cormorant")] == [secret]
