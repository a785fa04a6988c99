"""Make four collections of short queries on the sources of Python's library reference, in BEIR's layout.

The public collections have few queries of two to six words, which is what people and agents mostly type.
"""

import argparse
import csv
import json
import random
import re
from collections import defaultdict
from pathlib import Path

QUESTIONS = Path(__file__).with_name("python-questions.csv")
"""Written and labelled by a model."""
DRAWN = 120
PATTERNS = {
    "words": r"\b[A-Za-z][a-z]{5,}\b",
    "identifiers": r"\b(?:[A-Za-z]+_\w+|[A-Z][a-z]+[A-Z]\w+)\b",
    "phrases": r"(?<= )[a-z]{4,} [a-z]{4,} [a-z]{4,}(?= )",
}


def drawn(pages, pattern):
    """Queries that stand in one or two pages, which are then the relevant ones."""
    holders = defaultdict(set)
    for name, text in pages.items():
        for found in re.findall(pattern, text):
            holders[found.lower() if found.isalpha() and found.istitle() else found].add(name)
    rare = sorted(query for query, names in holders.items() if len(names) <= 2)
    return {query: sorted(holders[query]) for query in random.Random(0).sample(rare, DRAWN)}


def write(folder, pages, judgments):
    (folder / "qrels").mkdir(parents=True, exist_ok=True)
    for file, texts in (("corpus.jsonl", pages.items()), ("queries.jsonl", enumerate(judgments))):
        rows = (json.dumps({"_id": str(id_), "text": text}) + "\n" for id_, text in texts)
        (folder / file).write_text("".join(rows), "utf-8")
    rows = (f"{id_}\t{name}\t1\n" for id_, names in enumerate(judgments.values()) for name in names)
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="such as /usr/share/doc/python3.11/html/_sources/library")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    pages = {file.name: file.read_text("utf-8") for file in sorted(arguments.library.glob("*.rst.txt"))}
    with QUESTIONS.open(encoding="utf-8") as file:
        asked = {row["query"]: [f"{name}.rst.txt" for name in row["modules"].split()] for row in csv.DictReader(file)}
    write(arguments.output / "python-questions", pages, asked)
    for name, pattern in PATTERNS.items():
        write(arguments.output / f"python-{name}", pages, drawn(pages, pattern))


if __name__ == "__main__":
    main()
