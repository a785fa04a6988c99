"""An exported model on the CPU, without PyTorch."""

import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from whyrank.errors import ModelError
from whyrank.models.embedder import Piece, Vectors, unit
from whyrank.models.spec import PROBE, SAME_VECTOR, ModelSpec, Role

GRAPH_FILE = "model.xml"
TOKENIZER_FILE = "tokenizer.json"
BULK_STREAMS = min(os.cpu_count() or 1, 8)
FEWEST_BULK_BATCHES = 8
LENGTH_STEP = 4
"""Each new input shape has kernels compiled for it, which takes longer than the query itself."""


def import_openvino() -> Any:
    # Importing openvino reports the import to Intel, unless its telemetry package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class OpenVinoRuntime:
    """One batch runs on all cores at once. Many run side by side in a second graph, so no query waits behind them."""

    batch_tokens = 1024

    def __init__(self, folder: Path, spec: ModelSpec) -> None:
        self._folder, self._spec = folder, spec
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._single: _Graph
        self._bulk: _Graph | None = None
        probe = Piece(PROBE, self.tokenize([spec.prompts["document"] + PROBE])[0][: spec.window])

        def gives_the_probe(*, is_precise: bool) -> bool:
            self._single = _Graph(folder, streams=1, is_precise=is_precise)
            return bool(unit(self.run([[probe]], "document"))[0] @ np.asarray(spec.probe) >= SAME_VECTOR)

        # The CPU's own half precision is fastest, but some models overflow in it, and some CPUs lack a kernel for it.
        with suppress(RuntimeError):
            if gives_the_probe(is_precise=False):
                return
        if not gives_the_probe(is_precise=True):
            raise ModelError(f"The export of {spec.name} gives wrong vectors. Delete {folder} to have it made again.")

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        if len(texts) == 1:  # Spares a query the hand-over to the tokenizer's threads.
            return [self._tokenizer.encode(texts[0]).ids]
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        inputs = [self._padded(batch) for batch in batches]
        is_precise = self._single.is_precise
        if len(inputs) < FEWEST_BULK_BATCHES or role == "query":
            vectors = np.concatenate([self._single.run(batch) for batch in inputs])
        else:
            self._bulk = bulk = self._bulk or _Graph(self._folder, streams=BULK_STREAMS, is_precise=is_precise)
            with ThreadPoolExecutor(BULK_STREAMS) as pool:
                vectors = np.concatenate(list(pool.map(bulk.run, inputs)))
        if is_precise or np.isfinite(vectors).all():
            return vectors
        self._single, self._bulk = _Graph(self._folder, streams=1, is_precise=True), None
        return self.run(batches, role)

    def rest(self) -> None:
        self._bulk = None

    def _padded(self, batch: list[Piece]) -> list[NDArray[np.int64]]:
        longest = max(len(piece.token_ids) for piece in batch)
        length = min(math.ceil(longest / LENGTH_STEP) * LENGTH_STEP, self._spec.window)
        ids = np.full((len(batch), length), self._spec.pad_id, np.int64)
        mask = np.zeros_like(ids)
        for row, piece in enumerate(batch):
            ids[row, : len(piece.token_ids)] = piece.token_ids
            mask[row, : len(piece.token_ids)] = 1
        return [ids, mask]


class _Graph:
    def __init__(self, folder: Path, *, streams: int, is_precise: bool) -> None:
        self.is_precise = is_precise
        settings: dict[str, object] = {"ENABLE_CPU_PINNING": False}
        settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": streams} if streams > 1 else {}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if is_precise else {}
        self._model = import_openvino().Core().compile_model(folder / GRAPH_FILE, "CPU", settings)
        self._idle_requests: list[Any] = []

    def run(self, inputs: list[NDArray[np.int64]]) -> Vectors:
        try:
            request = self._idle_requests.pop()
        except IndexError:
            request = self._model.create_infer_request()
        vectors = np.asarray(request.infer(inputs)[0], np.float32)
        self._idle_requests.append(request)
        return vectors
