"""The table's writes in a worker process. LanceDB would keep 300 MB of a server's memory, and stall it to load."""

from functools import partial
from pathlib import Path
from typing import Any

from whyrank.errors import StorageError
from whyrank.stores.vector_table import VectorTable
from whyrank.workers import LimitError, Workers

TABLE_WORKERS = Workers(most_seconds=86_400, most_mb=10**6)


class TableInWorker:
    """Stands in for a `VectorTable`, except for its reads."""

    def __init__(self, folder: Path, dimensions: int) -> None:
        self._table = folder, dimensions

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return TABLE_WORKERS.call(call_table, self._table, method, arguments)
        except (ChildProcessError, LimitError) as error:
            raise StorageError(f"Cannot write the vector table: {error}. It is tried again later.") from error


def call_table(table: tuple[Path, int], method: str, arguments: tuple[object, ...]) -> Any:
    return getattr(VectorTable(*table), method)(*arguments)
