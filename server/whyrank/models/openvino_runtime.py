"""An exported embedding model on the CPU, without PyTorch."""

import platform
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from whyrank.background import in_background
from whyrank.errors import ModelError
from whyrank.models.embedder import Piece, Vectors, unit
from whyrank.models.graph import (
    GRAPH_FILE,
    INTEGER_GRAPH_FILE,
    LENGTH_STEP,
    MOST_STREAMS,
    SHORT_GRAPH_FILE,
    SHORT_TOKENS,
    TOKENIZER_FILE,
    Graph,
    import_openvino,
    padded,
)
from whyrank.models.spec import PROBE, SAME_VECTOR, SHORT_PROBE, ModelSpec, Role
from whyrank.process import at_low_priority, return_freed_memory
from whyrank.text import single_line

QUERY_STEP = 16
"""A change of shape from one query to the next costs more than this padding does."""
LARGE_TOKENIZER_BYTES = 3_000_000
HAS_INTEGER_KERNELS = platform.machine().lower() in ("x86_64", "amd64")

type Job = Literal["short query", "query", "document"]


class OpenVinoRuntime:
    """A query runs on all cores at once. Documents run side by side in another graph, and give way to queries."""

    batch_tokens = 512
    length_step: int | None = LENGTH_STEP
    """Padding changes a vector's last digits, which would then depend on the other texts, hidden ones among them."""

    def __init__(
        self, folder: Path, spec: ModelSpec, before_stall: Callable[[], object] = lambda: None, *, cores: int = 0
    ) -> None:
        """Loading a large tokenizer holds Python's lock for half a second. `before_stall` may put that off."""
        self._folder, self._spec, self._cores = folder, spec, cores
        self._graphs: dict[Job, Graph] = {}
        self._compiling: dict[Job, threading.Lock] = {job: threading.Lock() for job in get_args(Job.__value__)}
        self._overflows = False
        self._streams = ThreadPoolExecutor(cores or MOST_STREAMS, "whyrank-embed")
        import_openvino()
        self._tokenizer = in_background(lambda: _tokenizer(folder / TOKENIZER_FILE, before_stall), "tokenizer")
        self.is_in_integers = HAS_INTEGER_KERNELS and (folder / SHORT_GRAPH_FILE).exists()
        try:
            self._graph("short query" if self.is_in_integers else "query")
        except ModelError:
            self.is_in_integers = False  # As on a CPU other than the one that the model was prepared on.
            self._graph("query")
        return_freed_memory()

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        if len(texts) == 1:  # Spares a query the hand-over to the tokenizer's threads.
            return [self._tokenizer.result().encode(texts[0]).ids]
        return [encoding.ids for encoding in self._tokenizer.result().encode_batch_fast(texts)]

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        is_precise = self._overflows
        if role == "query":
            vectors = np.concatenate([self._run_query(piece) for batch in batches for piece in batch])
        else:
            vectors = np.concatenate(list(self._streams.map(self._graph("document").run, map(self._padded, batches))))
        if is_precise or np.isfinite(vectors).all():
            return vectors
        self._overflows, self._graphs = True, {}
        return self.run(batches, role)

    def rest(self) -> None:
        self._graphs.pop("document", None)

    def _run_query(self, piece: Piece) -> Vectors:
        if self.is_in_integers and len(piece.token_ids) <= SHORT_TOKENS:
            return self._graph("short query").run(self._padded([piece], SHORT_TOKENS))
        return self._graph("query").run(self._padded([piece], QUERY_STEP))

    def _graph(self, job: Job) -> Graph:
        with self._compiling[job]:
            if not (graph := self._graphs.get(job)):
                work = partial(self._compiled, job)  # The runtime's threads take the priority of the one that compiles.
                graph = self._graphs[job] = at_low_priority(work) if job == "document" else work()
            return graph

    def _compiled(self, job: Job) -> Graph:
        """In half precision unless the model overflows in it or the CPU lacks a kernel.

        Between a query's integer layers, converting to it and back costs more than it saves.
        """
        file = SHORT_GRAPH_FILE if job == "short query" else INTEGER_GRAPH_FILE if self.is_in_integers else GRAPH_FILE
        streams = (self._cores or MOST_STREAMS) if job == "document" else 1
        may_halve = not self._overflows and (job == "document" or not self.is_in_integers)
        problem = "gives wrong vectors"
        for is_precise in (False, True) if may_halve else (True,):
            try:
                graph = Graph(self._folder / file, streams=streams, is_precise=is_precise, cores=self._cores)
                if self._gives_the_probe(graph, job):
                    return graph
            except RuntimeError as error:
                problem = f"cannot be run ({single_line(str(error))[-200:]})"
        raise ModelError(f"The export of {self._spec.name} {problem}. Delete {self._folder} and restart whyrank.")

    def _gives_the_probe(self, graph: Graph, job: Job) -> bool:
        spec, step = self._spec, SHORT_TOKENS if job == "short query" else LENGTH_STEP
        if job == "short query":
            (ids,), expected = self.tokenize([spec.prompts["query"] + SHORT_PROBE]), spec.short_probe
            if len(ids) > step:  # With such a prompt hardly a query is short, so only the integers are in doubt.
                return bool(self._graph("query"))
        else:
            (ids,), expected = self.tokenize([spec.prompts["document"] + PROBE]), spec.probe
        (vector,) = unit(graph.run(self._padded([Piece("", ids[: spec.window])], step)))
        return bool(vector @ np.asarray(expected) >= SAME_VECTOR)

    def _padded(self, batch: list[Piece], step: int = LENGTH_STEP) -> list[NDArray[np.int64]]:
        ids, window = [piece.token_ids for piece in batch], self._spec.window
        return [padded(ids, self._spec.pad_id, window, step), padded([[1] * len(row) for row in ids], 0, window, step)]


def _tokenizer(file: Path, before_stall: Callable[[], object]) -> Tokenizer:
    if file.stat().st_size > LARGE_TOKENIZER_BYTES:
        before_stall()
    return Tokenizer.from_file(str(file))
