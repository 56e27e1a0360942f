import pytest

from retinue import RetinueError
from retinue.inspection.matching import FigureIndex, Needle, digit_key, digit_keys, figures_in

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
    # However it was typed.
    ("1200.5", "\uff11\uff0c\uff12\uff10\uff10\uff0e\uff15"),
    ("\uff04\uff11\uff0c\uff12\uff10\uff10", 1200),
    ("1200", "共1\uff0c200人"),
    ("120000", "共120\uff0c000人"),
    ("200", "分别为100\uff0c200\uff0c300"),
    ("1234.5", "\u0661\u066c\u0662\u0663\u0664\u066b\u0665"),
    ("\u0967\u0968", 12),
    ("1234.5", "1\u202f234,50\u00a0€"),
    ("1234", "12\u200b34"),
    ("48600000", "48.6\u00a0million"),
    ("夜间航线", "新的夜間\n航線開通"),
    ("電話會議", "电话会议"),
    ("你好,世界", "你好\uff0c世界"),
    ("night-route", "night\u2011route"),
    ("it's final", "It\u2019s \ufb01nal"),
    ("café", "cafe\u0301"),
    ("ABC", "\uff21\uff22\uff23"),
    ("ガス", "\uff76\uff9e\uff7d"),
    # Multipliers and units.
    ("1,200万元", 12_000_000),
    ("1,200万元", "營收為1200萬圓"),
    ("1,200万元", "0.12億元"),
    ("1,200万元", "收入1200万左右"),
    ("1,200万元", "12 million yuan"),
    ("1,200万元", {"收入(万元)": 1200}),
    ("人民币1,200万元", "12,000,000"),
    ("12000000", "\uff11\uff0c\uff12\uff10\uff10萬元"),
    ("3億", 300_000_000),
    ("105000000", "1億500萬"),
    ("1亿2,000万", "1.2亿"),
    ("35000", "3万5千"),
    ("2000000", "100万200万"),
    ("5000", "5千元"),
    ("48600000", "$48.6m"),
    ("1.2bn", "1,200 million"),
    ("5k", 5000),
    ("48.6 million euros", "48,600,000 EUR"),
    ("48.6 million passengers", {"passengers": 48_600_000}),
    ("3万乘客", "3萬乘客上船"),
    ("5 kg", {"weight": 5}),
    ("5千米", "5 km"),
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
    ("200", "共1\uff0c200人"),
    ("200", "共1,200\uff0c其中"),
    ("100200", "100 200"),
    ("102", "10²"),
    ("11", "1½"),
    ("cafe", "cafe\u0301"),
    ("1,200万元", "1,200萬人"),
    ("1,200万元", "1,200万美元"),
    ("1,200万元", "1,200元"),
    ("1,200万元", "1,200億元"),
    ("2000万", "1亿2000万"),
    ("5000", "5千米"),
    ("5000000", "5m of rope, and 5 millionaires"),
    ("5 kg", "5 km, 5 ships"),
    ("48.6 million passengers", "48.6 million tickets"),
    ("3 March", 3),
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


def test_figures_and_excerpts_stay_as_they_were_typed():
    text = "1\uff0e\ufb01n\u200b 營收\uff11\uff0c\uff12\uff10\uff10萬元\u30101\u3011\n2、成本$4.5m\uff0c即1億500萬"
    assert figures_in(text.replace("\ufb01n\u200b ", "")) == ["\uff11\uff0c\uff12\uff10\uff10萬", "$4.5m", "1億500萬"]
    start, end = Needle("1200万元").span(text)
    assert text[start:end] == "\uff11\uff0c\uff12\uff10\uff10萬"
    assert Needle("营收").find(text).excerpt == " ".join(text.split())


@pytest.mark.parametrize("unit", ["1", "1,", "1,234", "a1", " ", "1.", "1 ", "1万", "111\uff0c", "1\u200b"])
def test_long_repetitive_text_ends(unit):
    for text in ("17", "1 x", "x y"):
        assert Needle(text).find(unit * 100_000 + " 170") is None


@pytest.mark.parametrize("text", ["", "  ", "\u200b", "x" * 3000])
def test_bad_text_is_refused(text):
    with pytest.raises(RetinueError, match="characters"):
        Needle(text)


@pytest.mark.parametrize(
    ("shown", "source"),
    [
        ("Growth was 73.9%", "Growth was **73.9%**."),
        ("Growth was **73.9%**", "Growth was 73.9%."),
        ("see the 2024 report, then run a_b", "see [the _2024_ report](https://example.org/a_(b)), then run `a_b`"),
        ("R&D rose sharply", "> R&amp;D ~~rose~~\n> sharply"),
        ("2*3 in 2023[1]", "2*3 in **2023**[1]"),
        ("5 * 3 items", "5 \\* 3 items"),
        ("\u6536\u5165\u589e\u957f", "\u6536\u5165**\u589e\u957f**"),
    ],
)
def test_a_phrase_is_found_as_markdown_shows_it(shown, source):
    assert Needle(shown).find(source)


def test_markdown_marks_hide_no_difference():
    assert not Needle("Growth was 73.9%").find("Growth was **73.95%**")
    assert not Needle("2*3").find("23")
    assert not Needle("user id").find("user_id")


def test_the_digits_of_a_label_are_no_figure():
    text = "In 2024-Q1 and FY25 (INV-1042, v2.3), USD300 bought 12 of 5k-7k, in 2023."
    assert figures_in(text) == ["300", "12", "5k", "7k", "2023"]


@pytest.mark.parametrize(
    ("figure", "value"),
    [
        ("48.6 million", "48,600,000"),
        ("1234.5", {"tons": ["1.234,50"]}),
        ("120,000,000", "1亿2000万"),
        ("234", "a,1,234,b"),
        ("0", 0.0),
        ("1'000", "\uff11\uff10\uff10\uff10"),
    ],
)
def test_a_value_that_holds_a_figure_has_its_digit_key(figure, value):
    needle = Needle(figure)
    assert needle.find(value) and digit_key(needle.figure.digits) in digit_keys(value)
