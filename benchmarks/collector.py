"""How often the report's collector has the answer among its first 4 and 10 passages, by words alone and with meaning.

    python benchmarks/collector.py

The folders are the sample documents, and the language reference that comes with Python. A model wrote the questions in
`collector.csv`, and labelled each with a phrase of its answer. A question "shares no word" if none of the terms that
the search counts is in any passage with that phrase.
"""

import csv
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from pydoc_data.topics import topics

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from activities.documents import _passages, search  # noqa: E402
from activities.wording import terms  # noqa: E402


def measure(name: str, folder: Path, questions: list[dict[str, str]]) -> None:
    passages = {passage.text for path in folder.iterdir() for passage in _passages(path)}
    began = time.process_time()
    how = search(str(folder), "a first search", 4).how
    print(f"{name}: {len(passages):,} passages, {time.process_time() - began:.1f} s of CPU for a first search. {how}")
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in questions:
        if not (answers := [text for text in passages if row["answer"] in text]):
            print(f"  left out, since this Python's reference lacks its answer: {row['question']}")
            continue
        count = counts["shares words" if set(terms(row["question"])) & set(terms(" ".join(answers))) else "shares none"]
        count["questions"] += 1
        for way, by_meaning in (("by words", False), ("with meaning", True)):
            found = search(str(folder), row["question"], 10, by_meaning).passages
            for limit in (4, 10):
                count[f"{way}, in {limit}"] += any(passage.text in answers for passage in found[:limit])
    for kind, count in sorted(counts.items()):
        print(f"  {kind}: {dict(count)}")


def main() -> None:
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    with tempfile.TemporaryDirectory() as reference:
        for name, text in topics.items():
            Path(reference, f"{name}.txt").write_text(text)
        for name, folder in (("samples", ROOT / "samples/documents"), ("reference", Path(reference))):
            measure(name, folder, [row for row in rows if row["folder"] == name])


if __name__ == "__main__":
    main()
