"""nDCG@10 of each list and each fusion, as `whyrank eval` measures it, for several collections."""

import tempfile
from pathlib import Path

import numpy as np

import common
from common import command_line, header, opened, row
from whyrank.evaluation.compare import measure
from whyrank.evaluation.metrics import NDCG
from whyrank.models import openvino_runtime
from whyrank.models.graph import Graph
from whyrank.records import no_progress


def use_floats():
    scratch = tempfile.TemporaryDirectory()
    common.collection_index = lambda folder, model: Path(scratch.name, folder.name)
    openvino_runtime.HAS_INTEGER_KERNELS = False
    openvino_runtime.Graph = lambda file, **options: Graph(file, **options | {"is_precise": True})


def main():
    parser = command_line(__doc__)
    parser.add_argument("--reranker", help="compare auto with and without this cross-encoder")
    parser.add_argument("--floats", action="store_true", help="run the model in 32-bit floats, in a scratch index")
    arguments = parser.parse_args()
    if arguments.floats:
        use_floats()
    names = ["auto", "rerank"] if arguments.reranker else ["keyword", "vector", "rrf", "convex", "auto"]
    header("Collection", "Queries", *names, "p50 ms")
    table = []
    for folder in arguments.collections:
        with opened(folder, arguments.model, arguments.sample, arguments.reranker) as (_, bench, judged):
            measured = measure(bench, judged, names, 10, no_progress)
        table.append([float(measured.scores[name][NDCG].mean()) for name in names])
        row(folder.name, len(judged.queries), *table[-1], f"{1000 * np.median(measured.seconds[names[-1]]):.1f}")
    row("Mean", "", *np.mean(table, axis=0), "")
    columns = dict(zip(names, np.transpose(table), strict=True))
    if arguments.reranker:
        gains = {"rerank over auto": columns["rerank"] - columns["auto"]}
    else:
        better = np.maximum(columns["keyword"], columns["vector"])
        gains = {"auto over the better list": columns["auto"] - better, "over rrf": columns["auto"] - columns["rrf"]}
    for name, gain in gains.items():
        print(f"{name}: least {gain.min():+.4f}, median {np.median(gain):+.4f}, mean {gain.mean():+.4f}")


if __name__ == "__main__":
    main()
