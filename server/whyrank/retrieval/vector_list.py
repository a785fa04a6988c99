"""The vector list: cosines to the query, always exact, for candidates from a full scan or the approximate index."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from whyrank.errors import StorageError
from whyrank.fusion.calibration import Background, Reading, Scale
from whyrank.indexing import vectors as upkeep
from whyrank.models.embedder import Embedder, Vectors
from whyrank.retrieval.snapshot import Integers, Selection, Snapshot
from whyrank.stores.index import Index

BACKGROUND_SAMPLE = 4096
OVERSAMPLING = 4


class VectorList:
    def __init__(
        self,
        index: Index,
        snapshot: Snapshot,
        embedder: Embedder,
        query: str,
        allowed: Selection,
        background: Selection,
    ) -> None:
        self._index, self._snapshot, self._background = index, snapshot, background
        (self._query,) = embedder.embed([query], "query")
        self.reading = Reading(*embedder.reading_of(query))
        self.scale = Scale(embedder.spec.unrelated_cosine, embedder.spec.related_cosine)
        self._matrix = index.vector_copy(snapshot.space).matrix()
        self._is_ready = snapshot.has_vector & (snapshot.passages.slots < len(self._matrix))
        self._rows = allowed.rows[self._is_ready[allowed.rows]]
        self._by_slot: Vectors | None = None
        self._tops: dict[int, dict[int, float]] = {}

    @cached_property
    def background(self) -> Background:
        rows = self._background.rows[self._is_ready[self._background.rows]]
        if len(rows) > upkeep.EXACT_SCAN_LIMIT:
            rows = rows[:: max(1, len(rows) // BACKGROUND_SAMPLE)]
        return Background.of(self.scale.closeness(self._cosines(rows)))

    def vectors(self, passages: Sequence[int]) -> Vectors:
        """All zeros for one that is pending."""
        rows = self._snapshot.passages.rows_of(passages)
        is_ready = self._is_ready[rows]
        vectors = np.zeros((len(rows), self._matrix.shape[1]), np.float32)
        vectors[is_ready] = self._matrix[self._snapshot.passages.slots[rows[is_ready]]]
        return vectors

    def top(self, depth: int) -> dict[int, float]:
        if depth not in self._tops:
            self._tops[depth] = self._top(depth)
        return self._tops[depth]

    def _top(self, depth: int) -> dict[int, float]:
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
