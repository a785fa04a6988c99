"""nDCG@10 of each list and each fusion on collections in BEIR's layout, through whyrank's own search."""

import argparse
import json
import tempfile
from pathlib import Path

import ir_measures

from whyrank.engine import Engine

SETTINGS = {
    "keyword": {"mode": "keyword"},
    "vector": {"mode": "vector"},
    "rrf": {"fusion": "rrf"},
    "convex": {"fusion": "convex"},
    "auto": {},
}


def read_rows(file):
    with file.open(encoding="utf-8") as lines:
        return {str(row["_id"]): row for row in map(json.loads, lines)}


def read_judgments(folder):
    judgments = {}
    for line in (folder / "qrels/test.tsv").read_text("utf-8").splitlines()[1:]:
        query, document, grade = line.split("\t")
        judgments.setdefault(query, {})[document] = int(grade)
    return judgments


def build(engine, folder, passage_tokens):
    """Returns each document's id by its name in the index. Ids are words to whyrank, so these say nothing."""
    if passage_tokens:
        engine.reindex(passage_tokens=passage_tokens)
    corpus = read_rows(folder / "corpus.jsonl")
    names = {f"d0c{number:07x}": id_ for number, id_ in enumerate(corpus)}
    documents = [
        {"id": name, "title": corpus[id_].get("title"), "text": corpus[id_]["text"]} for name, id_ in names.items()
    ]
    for start in range(0, len(documents), 5000):
        job = engine.ingest(documents=documents[start : start + 5000])
        assert job["state"] == "done", job
    return names


def ndcg(engine, names, queries, judgments, options):
    run = {}
    for query in judgments:
        hits = engine.search(queries[query]["text"], limit=10, per_document=1, max_tokens=20_000, **options)["results"]
        found = [names[copy["document"]] for hit in hits for copy in [hit, *hit.get("also_in", [])]]
        run[query] = {document: -float(rank) for rank, document in enumerate(found)}
    scores = ir_measures.iter_calc([ir_measures.nDCG @ 10], judgments, {q: hits for q, hits in run.items() if hits})
    return sum(score.value for score in scores) / len(judgments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collections", nargs="+", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--passage-tokens", type=int)
    parser.add_argument("--keep", type=Path, help="a folder in which the indexes stay for the next run")
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    arguments = parser.parse_args()
    print("| Collection |", " | ".join(arguments.only), "|\n|---|" + "---|" * len(arguments.only))
    with tempfile.TemporaryDirectory() as scratch:
        for folder in arguments.collections:
            with Engine((arguments.keep or Path(scratch)) / folder.name, model=arguments.model) as engine:
                names = build(engine, folder, arguments.passage_tokens)
                queries, judgments = read_rows(folder / "queries.jsonl"), read_judgments(folder)
                scores = [ndcg(engine, names, queries, judgments, SETTINGS[name]) for name in arguments.only]
            print(f"| {folder.name} |", " | ".join(f"{score:.3f}" for score in scores), "|", flush=True)


if __name__ == "__main__":
    main()
