"""An exported model on the CPU, without PyTorch."""

import sys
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


def import_openvino() -> Any:
    # Importing openvino reports the import to Intel, unless its telemetry package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class OpenVinoRuntime:
    batch_tokens = 1024

    def __init__(self, folder: Path, spec: ModelSpec) -> None:
        self._folder, self._pad_id = folder, spec.pad_id
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        probe = [Piece(PROBE, self.tokenize([spec.prompts["document"] + PROBE])[0][: spec.window])]
        # The CPU's own half precision is fastest, but some models overflow in it.
        for is_precise in (False, True):
            self._graph = _Graph(folder, is_precise=is_precise)
            if unit(self.run(probe, "document"))[0] @ np.asarray(spec.probe) >= SAME_VECTOR:
                return
        raise ModelError(f"The export of {spec.name} gives wrong vectors. Delete {folder} to have it made again.")

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        if len(texts) == 1:  # Spares a query the hand-over to the tokenizer's threads.
            return [self._tokenizer.encode(texts[0]).ids]
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    def run(self, pieces: list[Piece], role: Role) -> Vectors:
        ids = np.full((len(pieces), max(len(piece.token_ids) for piece in pieces)), self._pad_id, np.int64)
        mask = np.zeros_like(ids)
        for row, piece in enumerate(pieces):
            ids[row, : len(piece.token_ids)] = piece.token_ids
            mask[row, : len(piece.token_ids)] = 1
        vectors = self._graph.run(ids, mask)
        if not np.isfinite(vectors).all() and not self._graph.is_precise:
            self._graph = _Graph(self._folder, is_precise=True)
            vectors = self._graph.run(ids, mask)
        return vectors


class _Graph:
    def __init__(self, folder: Path, *, is_precise: bool) -> None:
        self.is_precise = is_precise
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if is_precise else {}
        self._model = import_openvino().Core().compile_model(folder / GRAPH_FILE, "CPU", settings)
        self._idle_requests: list[Any] = []

    def run(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> Vectors:
        try:
            request = self._idle_requests.pop()
        except IndexError:
            request = self._model.create_infer_request()
        vectors = np.asarray(request.infer([ids, mask])[0], np.float32)
        self._idle_requests.append(request)
        return vectors
