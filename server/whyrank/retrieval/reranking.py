"""A cross-encoder's second opinion on the best candidates, under a deadline."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from whyrank.errors import ClosedError, ModelError
from whyrank.fusion.blend import blend
from whyrank.fusion.fuse import Fusion
from whyrank.indexing.preparation import text_to_embed
from whyrank.models.loading import LoadingReranker
from whyrank.models.reranker import Reranker
from whyrank.models.spec import DEFAULT_RERANKER, canonical_name
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import choose
from whyrank.retrieval.excerpts import shortened, stems_to_show
from whyrank.stores.spaces import Space
from whyrank.text import single_line

RERANKED = 20
BYTES_READ = 1400
"""Of a longer passage the model reads the best-matching part, which with the query fits its window."""
QUERY_CHARACTERS = 600
SPARE_A_DOCUMENT = 3


class Patience(NamedTuple):
    """In seconds, or None for no limit."""

    model: float | None
    """For the embedding model to load. With a limit here, the reranker's loading counts against `rerank`."""
    rerank: float | None


class NotRerankedError(Exception):
    """Its message is a note for the reply."""


class Reranking:
    def __init__(self, name: str | None, deadline: float) -> None:
        self._requested = name and canonical_name(name, "reranker")
        self.deadline = deadline
        self._loading: LoadingReranker | None = None
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="whyrank-rerank")
        self._is_closed = False

    def name_for(self, space: Space) -> str:
        return self._requested or (space.tuning and space.tuning.get("reranker")) or DEFAULT_RERANKER

    def start(self, space: Space) -> LoadingReranker:
        name = self.name_for(space)
        with self._lock:
            if self._is_closed:
                raise ClosedError("This engine is closed.")
            if not self._loading or self._loading.name != name or self._loading.is_due_for_retry:
                if self._loading:
                    self._loading.close()
                self._loading = LoadingReranker(name)
            return self._loading

    def rerank(self, fused: Fusion, candidates: Candidates, per_document: int, patience: Patience) -> Fusion:
        started = time.monotonic()
        reranker = self._loaded(candidates.snapshot.space, None if patience.model is None else patience.rerank)
        # Copies are left out, and so is most of a long document of which few passages can be shown.
        head = [hit.id for hit in choose(fused, candidates, RERANKED, per_document + SPARE_A_DOCUMENT).hits]
        if unread := [id_ for id_ in head if id_ not in candidates.logits]:
            spent = 0 if patience.model is None else time.monotonic() - started
            timeout = None if patience.rerank is None else max(0, patience.rerank - spent)
            candidates.logits.update(zip(unread, self._logits(reranker, candidates, unread, timeout), strict=True))
        return blend(fused, {id_: candidates.logits[id_] for id_ in head}, reranker.spec.scale)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._worker.shutdown(wait=False, cancel_futures=True)
            if self._loading:
                self._loading.close()

    def _loaded(self, space: Space, timeout: float | None) -> Reranker:
        try:
            reranker = self.start(space).get(timeout)
        except ModelError as error:
            raise NotRerankedError(f"This is the fused order, not reranked. {error}") from error
        if reranker is None:
            raise NotRerankedError("The reranker is still loading, so this is the fused order.")
        return reranker

    def _logits(self, reranker: Reranker, candidates: Candidates, ids: list[int], timeout: float | None) -> list[float]:
        stems = stems_to_show(candidates.keyword)
        texts = [
            text_to_embed(row["context"], shortened(row["text"].strip(), BYTES_READ, stems))
            for row in candidates.rows(ids).values()
        ]
        given_up = threading.Event()
        query = candidates.arguments.query.strip()[:QUERY_CHARACTERS]
        try:
            logits = self._worker.submit(reranker.logits, query, texts, given_up).result(timeout)
        except TimeoutError:
            raise NotRerankedError(
                f"The reranker did not finish within the deadline of {self.deadline:g} s, so this is the fused order."
            ) from None
        except Exception as error:  # A runtime may fail in any way, and the fused order is still right.
            if self._is_closed:
                raise ClosedError("whyrank closed during the search.") from error
            cause = single_line(str(error))[:200]
            raise NotRerankedError(f"The reranker failed ({cause}), so this is the fused order.") from error
        finally:
            given_up.set()
        if not np.isfinite(logits).all():
            raise NotRerankedError("The reranker overflowed on this query, so this is the fused order.")
        return list(logits.tolist())
