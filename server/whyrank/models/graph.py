"""A compiled OpenVINO graph, and the padded batches that it takes."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRAPH_FILE, INTEGER_GRAPH_FILE = "model.xml", "integer.xml"
SHORT_GRAPH_FILE, SHORT_TOKENS = "short.xml", 32
"""The integer graph for one text of just this length, which most queries fit. A fixed shape runs a quarter faster."""
TOKENIZER_FILE = "tokenizer.json"
MOST_STREAMS = min(os.cpu_count() or 1, 8)
LENGTH_STEP = 8
"""Each new input shape has kernels compiled for it, which takes longer than a query, and memory that stays."""


def import_openvino() -> Any:
    # Importing openvino reports the import to Intel, unless its telemetry package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class Graph:
    def __init__(self, file: Path, *, streams: int, is_precise: bool, cores: int = 0) -> None:
        """`is_precise` rules out half precision. With `cores` 0 it takes them all."""
        settings: dict[str, object] = {"ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": cores}
        settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": streams} if streams > 1 else {}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if is_precise else {}
        if file.name != GRAPH_FILE:  # Compiling these takes seconds. What is kept of it refers to the weights.
            settings |= {"CACHE_DIR": str(file.parent / "compiled"), "CACHE_MODE": "OPTIMIZE_SIZE"}
        self._model = import_openvino().Core().compile_model(file, "CPU", settings)
        self._as_tensor = import_openvino().Tensor
        self._idle_requests: list[Any] = []

    def run(self, inputs: list[NDArray[np.int64]]) -> NDArray[np.float32]:
        try:
            request = self._idle_requests.pop()
        except IndexError:
            request = self._model.create_infer_request()
        for at, matrix in enumerate(inputs):  # Several times faster than passing them to `infer`.
            request.set_input_tensor(at, self._as_tensor(matrix))
        request.infer(share_outputs=True)
        outputs = np.array(request.get_output_tensor(0).data, np.float32)
        self._idle_requests.append(request)
        return outputs


def padded(rows: Sequence[Sequence[int]], filler: int, window: int, step: int = LENGTH_STEP) -> NDArray[np.int64]:
    length = min(math.ceil(max(map(len, rows)) / step) * step, window)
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
