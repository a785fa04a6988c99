"""The same collections on a GPU and on the CPU: speed, ranking, and whether each can search the other's index."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from common import command_line, header, row
from whyrank.arguments import TuneArguments
from whyrank.engine import Engine
from whyrank.evaluation.compare import measure
from whyrank.evaluation.metrics import NDCG
from whyrank.records import no_progress

SYSTEMS = ["vector", "auto", "rerank"]


def report(arguments, collection, index, built_on, device):
    os.environ["WHYRANK_DEVICE"] = device
    with Engine(index, model=arguments.model, reranker=arguments.reranker) as engine:
        engine.load_model()
        engine.load_reranker()
        started = time.perf_counter()
        bench, judged = engine.bench(TuneArguments(judgments=collection, sample=arguments.sample))
        speed = round(engine.status()["passages"] / (time.perf_counter() - started)) if device == built_on else ""
        measured = measure(bench, judged, SYSTEMS, 10, no_progress)
    times = (f"{1000 * statistics.median(measured.seconds[name]):.1f}" for name in ("auto", "rerank"))
    row(built_on, device, speed, *times, *(float(measured.scores[name][NDCG].mean()) for name in SYSTEMS))


def main():
    parser = command_line(__doc__)
    parser.add_argument("--reranker")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    header("Built on", "Searched on", "Passages a second", "Search, ms", "Reranked, ms", *SYSTEMS)
    for collection in arguments.collections:
        for devices in ((arguments.device, "cpu"), ("cpu", arguments.device)):
            with tempfile.TemporaryDirectory() as folder:
                for device in devices:
                    report(arguments, collection, Path(folder), devices[0], device)


if __name__ == "__main__":
    main()
