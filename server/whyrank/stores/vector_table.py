"""The LanceDB table: slots and their vectors, and the approximate index over them."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from whyrank.stores.faults import with_clear_errors

NAME = "vectors"
SLOTS_A_STATEMENT = 10_000
PROBED_SHARE = 0.2
ROWS_A_PARTITION = 2048
KEPT_VERSIONS = timedelta(milliseconds=1)

_with_clear_errors = partial(with_clear_errors, "the vector table")


class VectorTable:
    """Writers hold the vector lock, since LanceDB does not keep keys unique between two of them.

    A lock of its own covers the worker that is still writing when the holder of that lock is killed.
    """

    @_with_clear_errors()
    def __init__(self, folder: Path, dimensions: int) -> None:
        os.environ.setdefault("LANCEDB_LOG", "error")
        import lancedb  # Takes most of a second, which a search over the mapped copy never spends.
        import pyarrow

        self._arrow, self._writing = pyarrow, FileLock(folder / "table.lock")
        self._dimensions = dimensions
        self._schema = pyarrow.schema(
            [("slot", pyarrow.int64()), ("vector", pyarrow.list_(pyarrow.float32(), dimensions))]
        )
        database = lancedb.connect(folder, read_consistency_interval=timedelta(0))
        self._table: Any = database.create_table(NAME, schema=self._schema, exist_ok=True)

    @_with_clear_errors()
    def count(self) -> int:
        return int(self._table.count_rows())

    @_with_clear_errors()
    def put(self, slots: NDArray[np.int64], vectors: NDArray[np.float32]) -> None:
        column = self._arrow.FixedSizeListArray.from_arrays(vectors.reshape(-1), self._dimensions)
        rows = self._arrow.table([self._arrow.array(slots, self._arrow.int64()), column], schema=self._schema)
        with self._writing:
            self._table.merge_insert("slot").when_matched_update_all().when_not_matched_insert_all().execute(rows)

    @_with_clear_errors()
    def delete(self, slots: Sequence[int]) -> None:
        for start in range(0, len(slots), SLOTS_A_STATEMENT):
            with self._writing:
                self._table.delete(f"slot IN ({', '.join(map(str, slots[start : start + SLOTS_A_STATEMENT]))})")

    @_with_clear_errors()
    def slots(self) -> NDArray[np.int64]:
        return np.asarray(self._table.search().select(["slot"]).limit(None).to_arrow()["slot"], np.int64)

    def scan(self) -> Iterator[tuple[list[int], NDArray[np.float32]]]:
        with _with_clear_errors():
            for batch in self._table.search().limit(None).to_batches(8192):
                yield batch["slot"].to_pylist(), batch["vector"].flatten().to_numpy().reshape(-1, self._dimensions)

    @_with_clear_errors()
    def nearest(self, query: NDArray[np.float32], limit: int, indexed_rows: int) -> NDArray[np.int64]:
        """Slots only: the index's distances are too rough to show or to fuse."""
        probes = max(20, math.ceil(PROBED_SHARE * indexed_rows / ROWS_A_PARTITION))
        search = self._table.search(query).nprobes(probes).select(["slot", "_distance"])
        return np.asarray(search.limit(limit).to_arrow()["slot"], np.int64)

    @_with_clear_errors()
    def build_index(self) -> None:
        """On unit vectors distance orders as the cosine does, and it fills the partitions more evenly."""
        from lancedb.index import IvfRq

        with self._writing:
            self._table.create_index("vector", config=IvfRq("l2", target_partition_size=ROWS_A_PARTITION), replace=True)

    @_with_clear_errors()
    def compact(self, is_thorough: bool = False) -> None:
        """Also brings new rows into the index. Old versions go at once, which may fail a search under way."""
        options = {
            "cleanup_older_than": KEPT_VERSIONS,
            "delete_unverified": True,  # What a killed writer left.
            "compaction_options": {"materialize_deletions_threshold": 0.0 if is_thorough else 0.1},
        }
        with self._writing:
            for _ in range(1 + is_thorough):  # A compaction's own first version may be too young to go.
                time.sleep(2 * KEPT_VERSIONS.total_seconds())
                self._table.optimize(**options)
