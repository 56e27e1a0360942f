import pytest

from retinue import RetinueError
from retinue.inspection.matching import FigureIndex, Needle, figures_in

FOUND = [
    ("1,234.50", "it cost 1234.5 in all"),
    ("1234.5", {"total": [1234.50]}),
    ("$1,234.50", "1.234,50 EUR"),
    ("1234", "\uff11\uff12\uff13\uff14"),
    ("1000000", 1e6),
    ("0.00001", 1e-5),
    ("20", "aged 20."),
    ("0", "0.0"),
    ("12%", "12 percent"),
    ("2022", "FY2022"),
    ("200", "Berlin,100,200"),
    ("48.6 million", 48_600_000),
    ("48.6", "48.6 million"),
    ("48600000", "收入为4860万元"),
    ("4860", "收入为4860万元"),
    ("夜间航线", "因为新的夜间航线开通"),
    ("Skarvik", "开往skarvik的航线"),
    ("night  route", "the Night\nroute"),
    ("paid 1,200.00 euros", "paid 12 euros, then paid 1200 euros"),
    ("a.b (c)", "so a.b (c)"),
    ("Ann", {"Ann": 3}),
]
NOT_FOUND = [
    ("20", "in 2024"),
    ("20", "1.20 or 20.5 or 120"),
    ("234", "1,234 people"),
    ("1.5", "15"),
    ("20", "ab20cd34ef and 123e4567-e89b-12d3-a456-426614174020"),
    ("5 million", "5 billion"),
    ("1", True),
    ("Ann", "Annual planning"),
    ("route 20", "route 2024"),
    ("a.b", "axb"),
    ("null", None),
]


@pytest.mark.parametrize(("text", "value"), FOUND)
def test_found(text, value):
    needle = Needle(text)
    assert needle.find(value)
    assert not needle.readings or FigureIndex(value).find(needle) == needle.find(value)


@pytest.mark.parametrize(("text", "value"), NOT_FOUND)
def test_not_found(text, value):
    assert Needle(text).find(value) is None


def test_a_hit_says_where_it_is_and_what_is_beside_it():
    hit = Needle("7").find([{"file": "a.md", "text": "none"}, {"file": "b.md", "text": "word " * 99 + "7 ships"}])
    assert (hit.location, hit.beside) == ("[1].text", {"file": "b.md"})
    assert hit.excerpt.startswith("…word ") and hit.excerpt.endswith(" 7 ships")


def test_the_numbers_of_lists_and_citations_are_no_figures():
    text = "1. It made 1,200.50 euros [1]\n2. That is 1200.5, or 3 million cents. [2]"
    assert figures_in({"part 9": text, "n": [7]}) == ["1,200.50", "3 million", "7"]


@pytest.mark.parametrize("unit", ["1", "1,", "1,234", "a1", " ", "1.", "1 "])
def test_long_repetitive_text_ends(unit):
    for text in ("17", "1 x", "x y"):
        assert Needle(text).find(unit * 100_000 + " 170") is None


@pytest.mark.parametrize("text", ["", "  ", "x" * 3000])
def test_bad_text_is_refused(text):
    with pytest.raises(RetinueError, match="characters"):
        Needle(text)
