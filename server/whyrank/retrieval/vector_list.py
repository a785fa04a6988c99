"""The vector list: cosines to the query, always exact, for candidates from a full scan or the approximate index."""

from collections.abc import Sequence

import numpy as np

from whyrank.errors import StorageError
from whyrank.indexing import vectors as upkeep
from whyrank.models.embedder import Vectors
from whyrank.retrieval.snapshot import Integers, Selection, Snapshot
from whyrank.stores.index import Index

BACKGROUND_SAMPLE = 4096
OVERSAMPLING = 4
LEAST_SPREAD = 1e-3
"""Keeps rounding noise among near-copies from passing for evidence."""


class VectorList:
    def __init__(
        self, index: Index, snapshot: Snapshot, query: Vectors, allowed: Selection, background: Selection
    ) -> None:
        self._index, self._snapshot, self._query = index, snapshot, query
        self._matrix = index.vector_copy(snapshot.space).matrix()
        self._is_ready = snapshot.has_vector & (snapshot.passages.slots < len(self._matrix))
        self._rows = allowed.rows[self._is_ready[allowed.rows]]
        self._by_slot: Vectors | None = None
        rows = background.rows[self._is_ready[background.rows]]
        if len(rows) > upkeep.EXACT_SCAN_LIMIT:
            rows = rows[:: max(1, len(rows) // BACKGROUND_SAMPLE)]
        cosines = self._cosines(rows)
        self.mean = float(cosines.mean()) if len(rows) else 0.0
        self.spread = max(float(cosines.std()), LEAST_SPREAD) if len(rows) else 1.0

    def top(self, depth: int) -> dict[int, float]:
        rows = self._shortlist(depth)
        cosines = self._cosines(rows)
        if len(rows) > depth:
            near = np.flatnonzero(cosines >= np.partition(cosines, -depth)[-depth])
            rows, cosines = rows[near], cosines[near]
        order = np.argsort(-cosines, kind="stable")[:depth]
        return dict(zip(self._snapshot.passages.ids[rows[order]].tolist(), cosines[order].tolist(), strict=True))

    def scores(self, passages: Sequence[int]) -> dict[int, float]:
        """Only for those that have a vector."""
        rows = self._snapshot.passages.rows_of(passages)
        rows = rows[self._is_ready[rows]]
        return dict(zip(self._snapshot.passages.ids[rows].tolist(), self._cosines(rows).tolist(), strict=True))

    def _shortlist(self, depth: int) -> Integers:
        space = self._snapshot.space
        if len(self._rows) <= upkeep.EXACT_SCAN_LIMIT or not space.indexed_rows:
            return self._rows
        wanted = depth * OVERSAMPLING * len(self._is_ready) // len(self._rows)
        try:
            near = self._index.vector_table(space).nearest(self._query, wanted, space.indexed_rows)
        except StorageError:  # A compaction took the files away. The full scan is slower, and right.
            return self._rows
        rows = self._rows[np.isin(self._snapshot.passages.slots[self._rows], near)]
        return rows if len(rows) >= depth else self._rows  # The filter shuts out this query's neighbourhood.

    def _cosines(self, rows: Integers) -> Vectors:
        # vecdot, since a matrix product would wake BLAS threads that then spin against the model's.
        slots = self._snapshot.passages.slots[rows]
        if self._by_slot is None and 8 * len(slots) > len(self._matrix):
            self._by_slot = np.vecdot(self._matrix, self._query)
        if self._by_slot is not None:
            return self._by_slot[slots]
        return np.asarray(np.vecdot(self._matrix[slots], self._query))
