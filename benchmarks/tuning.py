"""What `tune` makes of a few judged queries, scored on all the others, over several draws."""

import random
import tempfile
from pathlib import Path

import numpy as np

from common import command_line, header, opened, row
from whyrank.evaluation.compare import measure
from whyrank.evaluation.metrics import NDCG
from whyrank.records import no_progress
from whyrank.replies import in_short


def main():
    parser = command_line(__doc__)
    parser.add_argument("--given", type=int, default=50, help="queries that tune sees")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--rerank", action="store_true")
    arguments = parser.parse_args()
    header("Collection", "Stored", "keyword", "vector", "auto", "tuned")
    for folder in arguments.collections:
        with (
            opened(folder, arguments.model, arguments.sample) as (engine, bench, judged),
            tempfile.TemporaryDirectory() as scratch,
        ):
            untuned = measure(bench, judged, ["keyword", "vector", "auto"], 10, no_progress).scores
            for draw in range(arguments.draws):
                given = random.Random(draw).sample(list(judged.queries), arguments.given)
                qrels = Path(scratch) / "given.qrels"
                lines = (
                    f"{id_} 0 {name} {grade}\n" for id_ in given for name, grade in judged.queries[id_].grades.items()
                )
                qrels.write_text("".join(lines), "utf-8")
                try:
                    tuning = engine.tune(qrels, queries=folder / "queries.jsonl", rerank=arguments.rerank)["tuning"]
                    tuned = (
                        measure(bench, judged, ["tuned"], 10, no_progress).scores["tuned"]
                        if tuning
                        else untuned["auto"]
                    )
                finally:
                    engine.reset_tuning()
                rest = ~np.isin(list(judged.queries), given)
                means = (float(scores[NDCG][rest].mean()) for scores in (*untuned.values(), tuned))
                row(folder.name, in_short(tuning) if tuning else "nothing", *means)


if __name__ == "__main__":
    main()
