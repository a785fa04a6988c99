"""A compiled OpenVINO graph, and the padded batches that it takes."""

import hashlib
import math
import os
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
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
        core = import_openvino().Core()
        self._model = (
            core.compile_model(file, "CPU", settings) if file.name == GRAPH_FILE else _kept(core, file, settings)
        )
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


def _kept(core: Any, file: Path, settings: dict[str, object]) -> Any:
    """Compiling integers takes seconds. OpenVINO's own cache would switch the whole process to the C locale."""
    cpu = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    identity = [file.name, settings.get("INFERENCE_PRECISION_HINT"), import_openvino().get_version(), cpu]
    kept = file.parent / "compiled" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    settings = settings | {"CACHE_MODE": "OPTIMIZE_SIZE"}  # What is kept then only refers to the weights.
    with_weights = settings | {"WEIGHTS_PATH": str(file.with_suffix(".bin"))}
    with suppress(OSError, RuntimeError):
        return core.import_model(BytesIO(kept.read_bytes()), "CPU", with_weights)
    compiled = core.compile_model(file, "CPU", settings).export_model()
    with suppress(OSError):  # The cache folder may be read-only.
        kept.parent.mkdir(exist_ok=True)
        (draft := kept.with_suffix(f".{secrets.token_hex(4)}")).write_bytes(compiled.getvalue())
        draft.replace(kept)
    return core.import_model(compiled, "CPU", with_weights)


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
