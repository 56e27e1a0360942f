import pytest

from retinue.types.content import is_binary, strict_text


@pytest.mark.parametrize(
    ("content", "binary", "text"),
    [
        (b"", False, ""),
        ("naïve".encode(), False, "naïve"),
        (b"%PDF-1.7", True, "%PDF-1.7"),
        ("hello".encode("utf-16-le"), True, None),
        ("naïve".encode("latin-1"), False, None),
        (b"a" * 1024 + b"\0", False, None),
    ],
    ids=["empty", "utf-8", "pdf", "utf-16", "latin-1", "binary tail"],
)
def test_reading_judges_by_the_start_and_masking_by_every_byte(content, binary, text):
    assert (is_binary(content), strict_text(content)) == (binary, text)
