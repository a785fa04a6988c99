"""What the benchmarks share: collections in BEIR's layout, each indexed once, and Markdown tables."""

import argparse
import statistics
from contextlib import contextmanager
from pathlib import Path

from whyrank.arguments import TuneArguments
from whyrank.config import collection_index
from whyrank.engine import Engine
from whyrank.paths import resolve_path


def command_line(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("collections", nargs="+", type=resolve_path)
    parser.add_argument("--model")
    parser.add_argument("--sample", type=int, help="queries from each collection")
    return parser


@contextmanager
def opened(folder: Path, model, sample, reranker=None):
    """The index is the one that `whyrank eval FOLDER` keeps."""
    with Engine(collection_index(folder, model), model=model, reranker=reranker) as engine:
        yield engine, *engine.bench(TuneArguments(judgments=folder, sample=sample))


def percentile(values, share):
    return f"{statistics.quantiles(values, n=100)[share - 1]:.1f}"


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
