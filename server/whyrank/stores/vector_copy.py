"""A flat copy of the vectors, one row a slot. Mapped into memory, it is scanned far faster than the table."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class VectorCopy:
    """Which rows are valid is for the catalog to say. Writers hold the vector lock."""

    def __init__(self, file: Path, dimensions: int) -> None:
        self._file = file
        self._dimensions = dimensions
        self._row_bytes = dimensions * np.dtype(np.float32).itemsize
        self._mapped: tuple[tuple[int, int], NDArray[np.float32]] = ((0, 0), np.empty((0, dimensions), np.float32))

    def matrix(self) -> NDArray[np.float32]:
        """Mapped anew only when the file has grown or was replaced."""
        try:
            with self._file.open("rb") as file:
                status = os.fstat(file.fileno())
                rows = status.st_size // self._row_bytes
                if not rows:
                    raise FileNotFoundError
                if self._mapped[0] != (status.st_ino, rows):
                    mapped = np.memmap(file, np.float32, "r", shape=(rows, self._dimensions))
                    self._mapped = ((status.st_ino, rows), np.asarray(mapped))
                return self._mapped[1]
        except FileNotFoundError:
            return np.empty((0, self._dimensions), np.float32)

    def put(self, slots: Sequence[int], vectors: NDArray[np.float32]) -> None:
        self._write(self._file, [(slots, vectors)])

    def erase(self, slots: Sequence[int]) -> None:
        rows = len(self.matrix())
        present = [slot for slot in slots if slot < rows]
        self.put(present, np.broadcast_to(np.float32(0), (len(present), self._dimensions)))

    def replace(self, batches: Iterable[tuple[Sequence[int], NDArray[np.float32]]]) -> None:
        """By a new file, since cutting short one that others have mapped would crash them."""
        draft = self._file.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        self._write(draft, batches)
        draft.replace(self._file)

    def _write(self, path: Path, batches: Iterable[tuple[Sequence[int], NDArray[np.float32]]]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            for slots, vectors in batches:
                for slot, vector in zip(slots, vectors, strict=True):
                    file.seek(slot * self._row_bytes)
                    file.write(vector.tobytes())
            file.flush()
            os.fsync(file.fileno())
