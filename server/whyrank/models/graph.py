"""A compiled OpenVINO graph, and the padded batches that it takes."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRAPH_FILE = "model.xml"
TOKENIZER_FILE = "tokenizer.json"
MOST_STREAMS = min(os.cpu_count() or 1, 8)
LENGTH_STEP = 4
"""Each new input shape has kernels compiled for it, which takes longer than the query itself."""


def import_openvino() -> Any:
    # Importing openvino reports the import to Intel, unless its telemetry package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class Graph:
    def __init__(self, folder: Path, *, streams: int, is_precise: bool) -> None:
        self.is_precise = is_precise
        settings: dict[str, object] = {"ENABLE_CPU_PINNING": False}
        settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": streams} if streams > 1 else {}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if is_precise else {}
        self._model = import_openvino().Core().compile_model(folder / GRAPH_FILE, "CPU", settings)
        self._idle_requests: list[Any] = []

    def run(self, inputs: list[NDArray[np.int64]]) -> NDArray[np.float32]:
        try:
            request = self._idle_requests.pop()
        except IndexError:
            request = self._model.create_infer_request()
        outputs = np.asarray(request.infer(inputs)[0], np.float32)
        self._idle_requests.append(request)
        return outputs


def padded(rows: Sequence[Sequence[int]], filler: int, window: int) -> NDArray[np.int64]:
    length = min(math.ceil(max(map(len, rows)) / LENGTH_STEP) * LENGTH_STEP, window)
    matrix = np.full((len(rows), length), filler, np.int64)
    for at, row in enumerate(rows):
        matrix[at, : len(row)] = row
    return matrix


def batches_by_length(lengths: Sequence[int], most_tokens: int, step: int | None = None) -> Iterator[list[int]]:
    """Positions of like length together, so that little is spent on padding. With `step`, no more than when alone."""
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_longer = step and batch and math.ceil(lengths[at] / step) > math.ceil(lengths[batch[0]] / step)
        if is_longer or (batch and (len(batch) + 1) * lengths[at] > most_tokens):
            yield batch
            batch = []
        batch.append(at)
    if batch:
        yield batch
