"""An exported embedding model on the CPU, without PyTorch."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from whyrank.errors import ModelError
from whyrank.models.embedder import Piece, Vectors, unit
from whyrank.models.graph import LENGTH_STEP, MOST_STREAMS, TOKENIZER_FILE, Graph, padded
from whyrank.models.spec import PROBE, SAME_VECTOR, ModelSpec, Role

FEWEST_BULK_BATCHES = 8


class OpenVinoRuntime:
    """One batch runs on all cores at once. Many run side by side in a second graph, so no query waits behind them."""

    batch_tokens = 1024
    length_step: int | None = LENGTH_STEP
    """Padding changes a vector's last digits, which would then depend on the other texts, hidden ones among them."""

    def __init__(self, folder: Path, spec: ModelSpec) -> None:
        self._folder, self._spec = folder, spec
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._single: Graph
        self._bulk: Graph | None = None
        probe = Piece(PROBE, self.tokenize([spec.prompts["document"] + PROBE])[0][: spec.window])

        def gives_the_probe(*, is_precise: bool) -> bool:
            self._single = Graph(folder, streams=1, is_precise=is_precise)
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
            self._bulk = bulk = self._bulk or Graph(self._folder, streams=MOST_STREAMS, is_precise=is_precise)
            with ThreadPoolExecutor(MOST_STREAMS) as pool:
                vectors = np.concatenate(list(pool.map(bulk.run, inputs)))
        if is_precise or np.isfinite(vectors).all():
            return vectors
        self._single, self._bulk = Graph(self._folder, streams=1, is_precise=True), None
        return self.run(batches, role)

    def rest(self) -> None:
        self._bulk = None

    def _padded(self, batch: list[Piece]) -> list[NDArray[np.int64]]:
        ids = [piece.token_ids for piece in batch]
        mask = [[1] * len(row) for row in ids]
        return [padded(ids, self._spec.pad_id, self._spec.window), padded(mask, 0, self._spec.window)]
