"""Runs and judgments in the files that trec_eval and its kin read."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from whyrank.evaluation.bench import Judged, Run
from whyrank.evaluation.compare import SYSTEMS
from whyrank.evaluation.metrics import with_scores


def write_runs(folder: Path, judged: Judged, runs: Mapping[str, Run]) -> None:
    def write(name: str, lines: Iterable[str]) -> None:
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")

    for name in SYSTEMS.keys() - runs.keys():  # An earlier run would pass for one of these judgments.
        (folder / f"{name}.run").unlink(missing_ok=True)
    grades = ((query, *judgment) for query, judgments in judged.qrels.items() for judgment in judgments.items())
    write("scored.qrels", (f"{query} 0 {document} {grade}" for query, document, grade in grades))
    for name, run in runs.items():
        hits = ((query, *hit) for query, documents in run.items() for hit in enumerate(with_scores(documents), 1))
        write(
            f"{name}.run", (f"{query} Q0 {document} {rank} {score:g} {name}" for query, rank, (document, score) in hits)
        )
