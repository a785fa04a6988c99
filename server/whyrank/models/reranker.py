"""A cross-encoder's logits for a query and some passages, whatever runs the model."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from whyrank.errors import ModelError
from whyrank.models.graph import GRAPH_FILE, MOST_STREAMS, TOKENIZER_FILE, Graph, batches_by_length, padded
from whyrank.models.samples import QUESTIONS_AND_ANSWERS
from whyrank.models.spec import RerankerSpec

type Logits = NDArray[np.float32]

BATCH_TOKENS = 512
TORCH_BATCH = 4
SAME_LOGIT = 0.05
"""As a share of the model's own scale."""
PROBE_QUESTION = QUESTIONS_AND_ANSWERS[0][0]
PROBE_ANSWERS = [answer for _, answer in QUESTIONS_AND_ANSWERS[:2]]
NEVER = threading.Event()


class Reranker(Protocol):
    spec: RerankerSpec

    def logits(self, query: str, passages: Sequence[str], given_up: threading.Event = NEVER) -> Logits:
        """Once `given_up` is set, the passages not yet begun get 0."""


def agree(spec: RerankerSpec, logits: Logits, reference: Logits | list[float]) -> bool:
    return bool(np.abs(logits - reference).max() <= SAME_LOGIT * spec.scale)


class OpenVinoReranker:
    def __init__(self, folder: Path, spec: RerankerSpec) -> None:
        self.spec = spec
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self._tokenizer.enable_truncation(spec.window)
        for is_precise in (False, True):  # Half precision is faster, where the model and the CPU bear it.
            with suppress(RuntimeError):
                self._graph = Graph(folder / GRAPH_FILE, streams=MOST_STREAMS, is_precise=is_precise)
                if agree(spec, self.logits(PROBE_QUESTION, PROBE_ANSWERS), spec.probe):
                    return
        raise ModelError(f"The export of {spec.name} gives wrong scores. Delete {folder} to have it made again.")

    def logits(self, query: str, passages: Sequence[str], given_up: threading.Event = NEVER) -> Logits:
        pairs = self._tokenizer.encode_batch_fast([(query, passage) for passage in passages])
        logits = np.zeros(len(pairs), np.float32)

        def run(batch: list[int]) -> None:
            if not given_up.is_set():
                inputs = [padded([pairs[at].ids for at in batch], self.spec.pad_id, self.spec.window)]
                inputs.append(padded([pairs[at].attention_mask for at in batch], 0, self.spec.window))
                if self.spec.takes_token_types:
                    inputs.append(padded([pairs[at].type_ids for at in batch], 0, self.spec.window))
                logits[batch] = self._graph.run(inputs).ravel()

        longest_first = reversed(list(batches_by_length([len(pair) for pair in pairs], BATCH_TOKENS)))
        with ThreadPoolExecutor(MOST_STREAMS) as pool:
            list(pool.map(run, longest_first))
        return logits


class TorchReranker:
    def __init__(self, model: Any, spec: RerankerSpec) -> None:
        self.spec = spec
        self._model = model
        self._lock = threading.Lock()  # Each call reconfigures the model's own tokenizer.

    def logits(self, query: str, passages: Sequence[str], given_up: threading.Event = NEVER) -> Logits:
        logits = np.zeros(len(passages), np.float32)
        step = TORCH_BATCH if self._model.device.type == "cpu" else len(passages)
        for start in range(0, len(passages), step):
            with self._lock:
                if not given_up.is_set():
                    logits[start : start + step] = reference_logits(self._model, query, passages[start : start + step])
        return logits


def reference_logits(model: Any, query: str, passages: Sequence[str]) -> Logits:
    pairs = [(query, passage) for passage in passages]
    return np.asarray(model.predict(pairs, activation_fn=lambda logits: logits, show_progress_bar=False), np.float32)
