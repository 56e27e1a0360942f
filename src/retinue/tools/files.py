"""The built-in read, glob and grep, confined to the folders that a team allows."""

import codecs
import io
import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from retinue.tools.readable import readable_text
from retinue.types.content import HEAD_BYTES, is_binary
from retinue.types.errors import ToolError
from retinue.types.values import MAX_VALUE_BYTES, Json

MAX_FILES = 500
MAX_MATCHES = 200
SEARCH_SECONDS = 10.0
_LINE_WIDTH = 300
_NAMED_FILES = 10
_UNDECODED = re.compile("[\udc80-\udcff]")
_WIDE_TEXT_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_PRIVATE = {".retinue", ".git"}


class Folders:
    """The folders that a team may read.

    Paths are relative to `root`. What counts is where a path really leads, after `..` and symbolic links.
    """

    def __init__(self, root: Path, allowed: Sequence[str]) -> None:
        self._root = Path(os.path.realpath(root))
        self._names = ", ".join(allowed)
        self._allowed = [Path(os.path.realpath(self._root / os.path.expanduser(folder))) for folder in allowed]

    def read(self, path: str, **part: Json) -> Json:
        """A part of a file's content. `part` holds the options of `readable_text`."""
        real = self._resolve(path)
        if not real.is_file():  # opening a named pipe would block for good
            raise ToolError(f"{path} is not a regular file. If it is a folder, list it with glob")
        try:
            if real.stat().st_size > MAX_VALUE_BYTES:
                raise ToolError(f"{path} is larger than {MAX_VALUE_BYTES // 2**20} MiB. Search it with grep")
            content = real.read_bytes()
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}") from None
        return readable_text(path, content, **part)

    def glob(self, pattern: str, path: str | None = None) -> list[str]:
        """The files that match, by name. `**` spans folders, and `{a,b}` gives a choice."""
        files = self._files(pattern, path, time.monotonic() + SEARCH_SECONDS)
        return _bounded(map(self._shown, files), MAX_FILES)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, ignore_case: bool = False
    ) -> list[str]:
        """`file:line:text` for each line of a text file that matches. A `glob` with no `/` holds at any depth."""
        not_utf8: set[Path] = set()
        lines = _bounded(self._matches(pattern, path, glob or "*", ignore_case, not_utf8), MAX_MATCHES)
        if not not_utf8:
            return lines
        names = ", ".join(map(self._shown, sorted(not_utf8)[:_NAMED_FILES]))
        more = f" and {len(not_utf8) - _NAMED_FILES} more" if len(not_utf8) > _NAMED_FILES else ""
        return [*lines, f"[not UTF-8 text, so matches may be missing or garbled: {names}{more}]"]

    def _matches(
        self, pattern: str, path: str | None, glob: str, ignore_case: bool, not_utf8: set[Path]
    ) -> Iterator[str]:
        import regex  # unlike `re`, it can give up on a pattern that backtracks without end

        if math.prod(int(times) or 1 for times in re.findall(r"(?<!\\)\{(\d{1,20})", pattern)) > 10**6:
            raise ToolError("the pattern's {n} repeats are too large. Use + or *")  # compiling would unroll them
        try:
            compiled = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
        except (regex.error, RecursionError) as error:
            raise ToolError(f"not a regular expression: {error}. Put \\ before a literal ( [ * + or ?") from None
        deadline = time.monotonic() + SEARCH_SECONDS
        starts = self._starts(path)
        for file in self._files(glob if "/" in glob else f"**/{glob}", path, deadline):
            for number, line in _lines(file, not_utf8, is_named=file in starts):
                if found := compiled.search(line, timeout=_remaining(deadline), concurrent=True):
                    yield f"{self._shown(file)}:{number}:{_around(line.rstrip(), found.start())}"

    def _files(self, pattern: str, path: str | None, deadline: float) -> Iterator[Path]:
        """With no `path`, the pattern may start at the project's folder or at any allowed one."""
        if ".." in pattern.split("/"):
            raise ToolError("a pattern cannot hold `..`. Give the folder to search as path")
        patterns = [Path(choice).parts for choice in _choices(pattern)]
        hidden = [part for parts in patterns for part in parts if part.startswith(".")]
        seen = set()
        for start in self._starts(path):
            if start.is_file():
                yield start
            for folder, subfolders, names in os.walk(start):
                _remaining(deadline)
                # As in a shell, a wildcard skips dot-folders, and so .venv.
                subfolders[:] = sorted(
                    name for name in subfolders if name[0] != "." or any(fnmatchcase(name, part) for part in hidden)
                )
                here = Path(folder)
                ways = {here.relative_to(base).parts for base in (start, self._root) if here.is_relative_to(base)}
                for name in sorted(names):
                    if any(_fits(parts, (*way, name)) for parts in patterns for way in (*ways, here.parts)):
                        real = Path(os.path.realpath(here / name))
                        if here / name not in seen and self._permits(real) and os.path.isfile(real):
                            seen.add(here / name)
                            yield here / name

    def _starts(self, path: str | None) -> list[Path]:
        if path and path not in (".", "./", str(self._root)):
            return [self._resolve(path)]
        if not self._allowed:
            raise self._outside(".")
        return [folder for folder in self._allowed if self._permits(folder)]

    def _resolve(self, path: str) -> Path:
        try:
            real = Path(os.path.realpath(self._root / path))
        except ValueError:
            raise ToolError(f"{path[:100]!r} is not a path") from None
        if not self._permits(real):  # before looking, so as not to tell what exists outside
            raise self._outside(path)
        if not os.path.exists(real):
            raise ToolError(f"there is no {path[:200]}. Paths start at the project's folder; glob lists the files")
        return real

    def _permits(self, real: Path) -> bool:
        parts = real.relative_to(self._root).parts if real.is_relative_to(self._root) else real.parts
        # Lower case, since macOS opens .GIT as .git.
        return _PRIVATE.isdisjoint(map(str.lower, parts)) and any(map(real.is_relative_to, self._allowed))

    def _outside(self, path: str) -> ToolError:
        if not self._allowed:
            return ToolError(
                f"{path[:200]} is out of reach: the team allows no folder. Add `allow: {{folders: [...]}}`"
            )
        return ToolError(f"{path[:200]} is outside the allowed folders: {self._names} (less .git and .retinue)")

    def _shown(self, file: Path) -> str:
        return str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)


def _choices(pattern: str) -> list[str]:
    """`*.{md,txt}` as `*.md` and `*.txt`."""
    patterns = [pattern]
    for each in patterns:
        if braces := re.search(r"\{([^{}]*)\}", each):
            patterns += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
        if len(patterns) > 200:
            raise ToolError("the pattern has too many {a,b} choices. Use * for some")
    return [each for each in patterns if not re.search(r"\{[^{}]*\}", each)]


def _fits(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Tracks how many of the path's parts the pattern so far can cover, so many `**` cost no more than one each."""
    covered = {0}
    for piece in pattern:
        if piece == "**":
            covered = {
                end
                for start in covered
                for end in range(start, len(parts) + 1)
                if not any(part[0] == "." for part in parts[start:end])
            }
        else:
            covered = {
                index + 1
                for index in covered
                if index < len(parts)
                and fnmatchcase(parts[index], piece)
                and (parts[index][0] != "." or piece[0] == ".")
            }
    return len(parts) in covered


def _lines(file: Path, not_utf8: set[Path], *, is_named: bool) -> Iterator[tuple[int, str]]:
    """Nothing for a binary or unreadable file, which should not end a search of many.

    It adds the file to `not_utf8` if it is other text, or a binary file that was asked for by name.
    """
    with suppress(OSError), file.open("rb") as raw:
        if is_binary(head := raw.peek(HEAD_BYTES)):
            if is_named or head.startswith(_WIDE_TEXT_MARKS):
                not_utf8.add(file)
            return
        with io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_VALUE_BYTES), ""), 1):
                if not line.isascii() and _UNDECODED.search(line):
                    not_utf8.add(file)
                    line = _UNDECODED.sub("\ufffd", line)
                yield number, line


def _around(line: str, position: int) -> str:
    start = max(0, min(position - _LINE_WIDTH // 3, len(line) - _LINE_WIDTH))
    end = start + _LINE_WIDTH
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _remaining(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _bounded(results: Iterator[str], most: int) -> list[str]:
    kept: list[str] = []
    try:
        for result in results:
            if len(kept) == most:
                return [*kept, f"[cut after {most} results. Narrow the pattern or the path]"]
            kept.append(result)
    except TimeoutError:
        advice = f"after {SEARCH_SECONDS:g} s. Simplify the pattern, or narrow the path"
        if not kept:
            raise ToolError(f"the search was stopped {advice}") from None
        kept.append(f"[cut {advice}]")
    return kept
