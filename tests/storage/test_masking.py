import json

import pytest

from retinue.storage.masking import Masker
from retinue.types.config import MaskConfig

masker = Masker(MaskConfig(patterns=[r"EMP-\d{6}", r"<<[^>]*>>"], fields=["salary", "工资"]))
KEY = "sk-ant-" + "a1B2" * 10
PRIVATE_KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "MIIEow\n" * 500 + "-----END RSA PRIVATE KEY-----"


def assert_never_shows_half(text, masker=masker):
    """However much of it has been written, what is shown is a beginning of the whole, masked."""
    text += " and that is all there is"
    for end in range(min(len(text), 200) + 1):
        assert masker.text(text).startswith(masker.beginning(text[:end])), text[:end]
    assert masker.beginning(text) == masker.text(text).removesuffix("is")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to 'josé.o+x@mail.example.org'.", "Write to '[email]'."),
        ("邮箱是li@example.cn谢谢", "邮箱是[email]谢谢"),
        ("请联系13812345678或者+86 139 1234 5678", "请联系[phone]或者[phone]"),
        ("7,13812345678,x", "7,[phone],x"),
        (r'"a\n13812345678\nb@example.org"', r'"a\n[phone]\n[email]"'),
        ("(415) 555-2671, 415-555-2671, +44 20 7946 0958, +14155552671.", "[phone], [phone], [phone], [phone]."),
        ("手机号是13000000000", "手机号是[phone]"),
        ("Phone: 4155552671", "Phone: [phone]"),
        ("4111 1111 1111 1111 123, 378282246310005", "[card] 123, [card]"),
        ("卡号5555555555554444。", "卡号[card]。"),
        ("SSN 123-45-6789 身份证11010519491231002X号", "SSN [national id] 身份证[national id]号"),
        (f"用{KEY}调用", "用[secret]调用"),
        ("sent Bearer abc.DEF-123456 today", "sent Bearer [secret] today"),
        ("Authorization: Basic dXNlcjpwdw==\nHost: x", "Authorization: [secret]\nHost: x"),
        ("postgres://app:p@ss@db.example.org/x", "postgres://app:[secret]@db.example.org/x"),
        ("?api_key=abc&q=1 CRM_TOKEN=0123456789", "?api_key=[secret]&q=1 CRM_TOKEN=[secret]"),
        pytest.param(f"a {PRIVATE_KEY} b", "a [secret] b", id="private key"),
        ("工号EMP-123456的", "工号[masked]的"),
        ('{"Salary": 5, "age": 5}', '{"Salary": "[masked]", "age": 5}'),
        ('{"salary": {"a": ["}", 1]}, "b": 2}', '{"salary": "[masked]", "b": 2}'),
        (r'{"password": "a \" b", "c": 1}', '{"password": "[secret]", "c": 1}'),
        (r'"{\"salary\": \"5 k\", \"c\": 1}"', r'"{\"salary\": \"[masked]\", \"c\": 1}"'),
        ("salary: $120,000, paid late; 他的工资:5000。", "salary: [masked], paid late; 他的工资:[masked]。"),
    ],
)
def test_masks(text, masked):
    assert masker.text(text) == masked
    assert_never_shows_half(text)
    assert masker.text(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "1,234,567.89 and +1234567.89 and +25000000 and 0.4111111111111111",
        "13000000000, revenue of 13812345678, 营收为13812345678, 13812345678元, 13812345678.50",
        "2025-01-31T12:00:00.123456+08:00 2025-01-31 12:00:00 31.01.2025 20250131120000",
        "1738324800 1738324800123 1738324800123456",
        "41111111-1111-1111-1111-138123456789 ab13812345678cd ORD-13812345678",
        "4111111111111112 192.168.100.1000 100 200 3000",
        "react@18.2.0 logo@2x.png task-management-system-overview-2025 sk-learn-is-a-library",
        'input_tokens=12345678 {"max_tokens": 5} unexpected token: } the bearer certificates',
        "hotel 12345678, mobile 2025-01-31, https://example.org:8080/a",
    ],
)
def test_leaves_ordinary_text(text):
    assert masker.text(text) == text


def wide(text):
    return "".join(chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else "\u3000" for letter in text)


def in_digits(zero, text):
    return text.translate({ord("0") + value: ord(zero) + value for value in range(10)})


@pytest.mark.parametrize(
    ("before", "secret", "after", "label"),
    [
        ("請聯繫", wide("13812345678"), "。", "[phone]"),
        ("", wide("(415) 555-2671"), "", "[phone]"),
        ("", "+44\u00a020\u202f7946\u20090958", "", "[phone]"),
        ("", "415\u2011555\u20132671", "", "[phone]"),
        ("", "010\u201412345678", "", "[phone]"),
        ("", wide("03") + "ー" + wide("1234") + "ー" + wide("5678"), "", "[phone]"),
        ("\ufb01ne \u200b", "138\u200b1234\u00ad5678", "\u200b \ufb01ne", "[phone]"),
        ("", in_digits("\u0660", "+20 100 123 4567"), "", "[phone]"),
        ("電話\uff1a", "2345 6789", "", "[phone]"),
        ("手機號碼為", "0912345678", "", "[phone]"),
        ("\u2f3f机", "0912345678", "", "[phone]"),
        ("電話番号 ", "0312345678", "", "[phone]"),
        ("", "4111\u00a01111\u00a01111\u00a01111", "", "[card]"),
        ("", in_digits("\u0966", "4111111111111111"), "", "[card]"),
        ("身分證", wide("11010519491231002X"), "號", "[national id]"),
        ("郵箱", wide("li@example.cn"), "謝謝", "[email]"),
        ("", "li\uff20example。com", "。OK", "[email]"),
        ("", "jose\u0301@example.org", "", "[email]"),
        ("", "o\u2019neil@example.org", "", "[email]"),
        ("", KEY.replace("-", "\u2011"), "", "[secret]"),
        ("密碼\uff1a", "hunter2", "\uff0c好", "[secret]"),
        (wide("password="), "hunter2", "", "[secret]"),
        ("password\u00a0: \u201c", "two words", "\u201d", "[secret]"),
        ("", wide("EMP-123456"), "", "[masked]"),
        ("工資\uff1a", wide("12,000"), "。", "[masked]"),
        # Normalised, these would look like parts of something else.
        ("call me\u2014", "13812345678", "", "[phone]"),
        ("1\uff0e", "13812345678", "", "[phone]"),
        ("Ann\u202a", "13812345678", "\u202c", "[phone]"),
        ("password: ", "it\u2019s", "", "[secret]"),
    ],
)
def test_masks_however_it_was_typed_and_leaves_the_rest_as_it_was(before, secret, after, label):
    assert masker.text(before + secret + after) == before + label + after
    assert_never_shows_half(before + secret + after)
    assert masker.summary(f"{before}{secret}{after} {'x' * 2000}", len(before) + 30).startswith(
        " ".join((before + label).split())
    )


@pytest.mark.parametrize(
    "text",
    [
        "營收為13812345678\uff0c13812345678圓",
        "營收" + wide("13812345678"),
        wide("2025-01-31 1,234,567.89 ORD-13812345678 4111111111111112"),
        "2022\u20132023, 1\u202f234\u202f567\u00a0€, 1381234567², ①②③④⑤⑥⑦⑧⑨",
        "電話會議 2025\u201101\u201131",
    ],
)
def test_leaves_ordinary_text_however_it_was_typed(text):
    assert masker.text(text) == text


def test_keys_count_however_they_were_typed():
    value = {"電話": wide("23456789"), "卡號": 4111111111111111, "密碼": "x", wide("salary"): 1, "工資": 1, "營收": 7}
    assert list(masker.value(value).values()) == ["[phone]", "[card]", "[secret]", "[masked]", "[masked]", 7]


def test_a_project_may_write_its_own_rules_in_traditional_characters():
    own = Masker(MaskConfig(patterns=[r"員工\d+"], fields=["獎金"]))
    assert own.value(["員工12", {"獎金": 1, "奖金": 2}, "奖金: 3"]) == [
        "[masked]",
        {"獎金": "[masked]", "奖金": "[masked]"},
        "奖金: [masked]",
    ]


def test_value_is_masked_deeply_and_not_changed_in_place():
    value = {"rows": [{"SALARY": {"base": 5}, "phone": 4155552671, "revenue": 13812345678, "card": 4111111111111111}]}
    value |= {"X-Api-Key": "k", "password": None, "a@example.org": 1, "b@example.org": 2, "total_tokens": 7}
    before = json.dumps(value)
    assert masker.value(value) == {
        "rows": [{"SALARY": "[masked]", "phone": "[phone]", "revenue": 13812345678, "card": "[card]"}],
        "X-Api-Key": "[secret]",
        "password": None,
        "[email]": 1,
        "[email] 5": 2,
        "total_tokens": 7,
    }
    assert json.dumps(value) == before


def test_summary_is_one_storable_line():
    assert masker.summary("a\n\nb\0 c@example.org") == "a b\u2400 [email]"
    assert masker.summary({"salary": 5, "to": ["c@example.org", 1]}) == '{"salary": "[masked]", "to": ["[email]", 1]}'
    assert masker.summary("x" * 1000, limit=10) == "x" * 9 + "…"


@pytest.mark.parametrize(
    "secret",
    ["4111 1111 1111 1111", "M4@example.org", KEY, PRIVATE_KEY, f"<<{'M' * 5000}>>", f'salary="{"M" * 5000}"'],
    ids=range(6),
)
def test_summary_never_shows_half(secret):
    for padding in range(45):
        text = f"{'x' * padding} {secret} {'y' * 3000}"
        for value in (text, [text]):
            assert not {"4", "M", "B"} & set(masker.summary(value, limit=40))


def test_summary_reads_only_what_it_shows():
    value = ["x" * 10**6]
    for _ in range(40):
        value = [value, value]  # a million million strings, if walked
    assert len(masker.summary(value)) == 300


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["a", "a@", "a.", "1", "1 ", "+1", "sk-", "eyJ", "://a:", 'salary:"', "salary:[", "token=", "Bearer ", "\\"]
)
def test_hostile_text_is_finished(unit):
    assert masker.text("@ salary " + unit * 50_000 + " ").startswith("@ salary ")


@pytest.mark.parametrize(
    "unit", ["\uff11", "1\u200b", "\ufb01", "\u0301", "a\uff20", "\uff11\u00a0", "\uffff", "\ud800"], ids=ascii
)
def test_hostile_text_that_is_not_ascii_is_finished(unit):
    assert masker.text("@ salary " + unit * 50_000 + " ").startswith("@ salary ")


@pytest.mark.parametrize("pattern", [r"Project( [A-Z]\w+ [A-Z]\w+)?", r"\w+ \w+(?= is secret)", r"(?s)Blue.*secret"])
def test_the_beginning_of_a_text_holds_back_what_a_projects_pattern_may_yet_match(pattern):
    own, text = Masker(MaskConfig(patterns=[pattern])), "The Project Blue Heron is secret, they say."
    assert "Blue" not in own.text(text)
    assert not any("Blue" in own.beginning(text[:end]) for end in range(len(text)))


def test_the_beginning_of_a_text_with_no_spaces_is_shown():
    assert masker.beginning("今天天气很好\uff0c请联系138") == "今天天气很好\uff0c请联系"


def test_disabled():
    off = Masker(MaskConfig(enabled=False))
    value = {"password": "a@example.org"}
    assert off.value(value) == value
    assert off.summary(value) == json.dumps(value)
