"""The vector list: exact cosines, for the candidates of a rough scan or of the approximate index."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from whyrank.errors import StorageError
from whyrank.fusion.calibration import Background, Reading, Scale
from whyrank.indexing import vectors as upkeep
from whyrank.models.embedder import EmbeddedQuery, Vectors
from whyrank.models.spec import ModelSpec
from whyrank.retrieval.snapshot import Integers, Selection, Snapshot
from whyrank.stores.index import Index
from whyrank.stores.vector_copy import Bytes, RoughQuery

BACKGROUND_SAMPLE = 4096
ROUGH_MARGIN, MOST_A_PLACE = 0.01, 20
"""What the scan puts this far behind the list's last is read too: over four times its usual error."""
OVERSAMPLING = 4
SHARE_TO_GATHER = 0.2
"""Under this share of the matrix, picking rows out is faster than scanning all."""
ROWS_A_THREAD, MOST_THREADS = 40_000, min(os.cpu_count() or 1, 8)

_scanners = ThreadPoolExecutor(MOST_THREADS, "whyrank-scan")


class VectorList:
    def __init__(
        self,
        index: Index,
        snapshot: Snapshot,
        spec: ModelSpec,
        query: EmbeddedQuery,
        allowed: Selection,
        background: Selection,
    ) -> None:
        self._index, self._snapshot, self._matrix = index, snapshot, snapshot.matrix
        self._allowed, self._background = snapshot.ready(allowed), snapshot.ready(background)
        self._query, self._rough_query = query.vector, RoughQuery(query.vector)
        self.reading = Reading(query.known_share, query.token_bytes)
        self.scale = Scale(spec.unrelated_cosine, spec.related_cosine)
        self._by_slot: NDArray[np.int32] | None = None
        self._tops: dict[int, dict[int, float]] = {}

    @cached_property
    def background(self) -> Background:
        slots = self._background.slots
        sample = slots[:: max(1, len(slots) // BACKGROUND_SAMPLE)]
        return Background.of(self.scale.closeness(self._rough(sample) * self._rough_query.unit))

    def vectors(self, rows: Integers) -> Vectors:
        """All zeros for one that is pending."""
        is_ready, slots = self._snapshot.is_ready[rows], self._snapshot.passages.slots[rows]
        if is_ready.all():
            return self._matrix.rows(slots)
        vectors = np.zeros((len(rows), len(self._query)), np.float32)
        vectors[is_ready] = self._matrix.rows(slots[is_ready])
        return vectors

    def top(self, depth: int) -> dict[int, float]:
        if depth not in self._tops:
            rows = self._from_the_index(depth)
            rows = self._from_a_scan(depth) if rows is None else rows
            cosines = self._cosines(rows)
            order = np.argsort(-cosines, kind="stable")[:depth]
            ids = self._snapshot.passages.ids[rows[order]]
            self._tops[depth] = dict(zip(ids.tolist(), cosines[order].tolist(), strict=True))
        return self._tops[depth]

    def scores(self, passages: Sequence[int]) -> dict[int, float]:
        """Only for those that have a vector."""
        rows = self._snapshot.passages.rows_of(passages)
        rows = rows[self._snapshot.is_ready[rows]]
        return dict(zip(self._snapshot.passages.ids[rows].tolist(), self._cosines(rows).tolist(), strict=True))

    def _from_a_scan(self, depth: int) -> Integers:
        rows, slots = self._allowed
        if len(rows) <= depth:
            return rows
        rough = self._rough(slots)
        near = np.flatnonzero(rough >= np.partition(rough, -depth)[-depth] - int(ROUGH_MARGIN / self._rough_query.unit))
        if len(near) > (most := MOST_A_PLACE * depth):
            near = np.sort(near[np.argsort(-rough[near], kind="stable")[:most]])
        return rows[near]

    def _from_the_index(self, depth: int) -> Integers | None:
        (rows, slots), space = self._allowed, self._snapshot.space
        if len(rows) <= upkeep.SCAN_LIMIT or not space.indexed_rows:
            return None
        wanted = depth * OVERSAMPLING * len(self._snapshot.passages.ids) // len(rows)
        try:
            near = self._index.vector_table(space).nearest(self._query, wanted, space.indexed_rows)
        except StorageError:  # A compaction took the files away. The scan is slower, and right.
            return None
        rows = rows[np.isin(slots, near)]
        return rows if len(rows) >= depth else None  # The filter shuts out this query's neighbourhood.

    def _rough(self, slots: Integers) -> NDArray[np.int32]:
        upper = self._matrix.upper
        if self._by_slot is None:
            if len(slots) < SHARE_TO_GATHER * len(upper):
                return self._products(upper, slots)
            self._by_slot = self._products(upper, None)
        return self._by_slot.take(slots)

    def _products(self, upper: Bytes, slots: Integers | None) -> NDArray[np.int32]:
        products = np.empty(len(upper if slots is None else slots), np.int32)

        def work(span: tuple[int, int]) -> None:
            for start in range(*span, step := span[1] if slots is None else 1024):  # What is picked stays in the cache.
                some = slice(start, min(start + step, span[1]))
                rows = upper[some] if slots is None else upper.take(slots[some], axis=0)
                self._rough_query.multiply(rows, products[some])

        threads = max(1, min(len(products) // ROWS_A_THREAD, MOST_THREADS))
        own, *others = pairwise(len(products) * share // threads for share in range(threads + 1))
        beside = [_scanners.submit(work, span) for span in others]
        work(own)
        for future in beside:
            future.result()
        return products

    def _cosines(self, rows: Integers) -> Vectors:
        # vecdot, since a matrix product would wake BLAS threads that then spin against the model's.
        return np.asarray(np.vecdot(self._matrix.rows(self._snapshot.passages.slots[rows]), self._query))
