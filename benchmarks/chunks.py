"""Recall of a collection's own chunks, with the chunks of one file stored as one document.

Beside BEIR's files, the folder has files.jsonl, with each file's path as `title` and its `chunk_ids` in order.
"""

import argparse
import json
import tempfile
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from common import header, row
from whyrank.engine import Engine
from whyrank.evaluation.judgments import read_judgments
from whyrank.evaluation.metrics import Scorer

DEPTHS = (5, 10, 20)
BETWEEN_CHUNKS = "\n\f"
"""The form feed ends a passage, and the line break lets a hit's first line tell its chunk."""


def read(file):
    return [json.loads(line) for line in file.open(encoding="utf-8")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--rerank", action="store_true")
    arguments = parser.parse_args()
    texts = {chunk["_id"]: chunk["text"] for chunk in read(arguments.collection / "corpus.jsonl")}
    files = {file["title"]: file["chunk_ids"] for file in read(arguments.collection / "files.jsonl")}
    last_lines = {path: list(accumulate(texts[id_].count("\n") + 1 for id_ in ids)) for path, ids in files.items()}
    questions = read_judgments(arguments.collection, None, None)
    qrels = {question.id: {named.name: grade for named, grade in question.grades.items()} for question in questions}

    def chunk_of(hit):
        first_line = int(hit["location"].split()[1].partition("-")[0])
        return files[hit["document"]][bisect_right(last_lines[hit["document"]], first_line - 1)]

    header("Search", *(f"recall@{depth}" for depth in DEPTHS))
    with tempfile.TemporaryDirectory() as scratch, Engine(scratch, model=arguments.model) as engine:
        joined = {path: BETWEEN_CHUNKS.join(texts[id_] for id_ in ids) for path, ids in files.items()}
        engine.ingest(documents=[{"id": path, "text": text} for path, text in joined.items()])
        settings = [{"per_document": 2}, {"fusion": "rrf"}, {}, *[{"rerank": True}] * arguments.rerank]
        for setting in settings:
            options = {"limit": max(DEPTHS), "per_document": max(DEPTHS), "max_tokens": 20_000} | setting
            hits = {question.id: engine.search(question.text, **options)["results"] for question in questions}
            run = {id_: list(dict.fromkeys(map(chunk_of, found))) for id_, found in hits.items()}
            recalls = (Scorer(qrels, depth).scores(run)[f"recall@{depth}"].mean() for depth in DEPTHS)
            row(json.dumps(setting), *(f"{100 * recall:.1f}" for recall in recalls))


if __name__ == "__main__":
    main()
