"""A flat copy of the vectors, one row a slot. Mapped into memory, it is scanned far faster than the table.

Each number is kept in 16 bits, the upper byte in one file and the lower in another. A scan reads the upper alone, which
puts a cosine within about 0.002, and the best rows are then read whole.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from whyrank.stores.faults import with_clear_errors

type Bytes = NDArray[np.int8]
type Floats = NDArray[np.float32]
type Slots = Sequence[int] | NDArray[np.int64]

FILES = ("upper.i8", "lower.i8")
ONE = 127 * 256


class Matrix(NamedTuple):
    upper: Bytes
    lower: Bytes

    @property
    def slots(self) -> int:
        return min(len(self.upper), len(self.lower))

    def rows(self, slots: Slots) -> Floats:
        rows = self.upper.take(slots, axis=0).astype(np.float32)
        rows *= 256
        rows += self.lower.take(slots, axis=0)
        rows *= 1 / ONE
        return rows


NO_VECTORS = Matrix(np.empty((0, 1), np.int8), np.empty((0, 1), np.int8))


class RoughQuery:
    """Its products are whole numbers, and so the same on every CPU and in any company."""

    def __init__(self, query: Floats) -> None:
        peak = max(float(np.abs(query).max()), 1e-9)
        self._bytes = np.rint(query * (127 / peak)).astype(np.int8)[None]
        self.unit = peak / 127 * 256 / ONE
        """The cosine that a product of 1 stands for."""

    def multiply(self, upper: Bytes, into: NDArray[np.int32]) -> None:
        if len(upper):
            numkong.dot(self._bytes, upper, out=into)


class VectorCopy:
    """Which rows are valid is for the catalog to say. Writers hold the vector lock."""

    def __init__(self, folder: Path, dimensions: int) -> None:
        self._files = [folder / name for name in FILES]
        self._dimensions = dimensions
        self._mapped: dict[Path, tuple[tuple[int, int], Bytes]] = {}

    def matrix(self) -> Matrix:
        return Matrix(*map(self._map, self._files))

    def put(self, slots: Slots, vectors: Floats) -> None:
        _write(self._files, [(slots, vectors)])

    def erase(self, slots: Sequence[int]) -> None:
        rows = self.matrix().slots
        present = [slot for slot in slots if slot < rows]
        self.put(present, np.broadcast_to(np.float32(0), (len(present), self._dimensions)))

    def replace(self, batches: Iterable[tuple[Slots, Floats]]) -> None:
        """By new files, since cutting short one that others have mapped would crash them."""
        drafts = [file.with_suffix(".draft") for file in self._files]
        for outdated in drafts:
            outdated.unlink(missing_ok=True)
        _write(drafts, batches)
        for draft, file in zip(drafts, self._files, strict=True):
            draft.replace(file)

    def _map(self, path: Path) -> Bytes:
        """Anew only when the file has grown or was replaced."""
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                if not (rows := status.st_size // self._dimensions):
                    raise FileNotFoundError
                known = self._mapped.get(path)
                if not known or known[0] != (status.st_ino, rows):
                    mapped = np.memmap(file, np.int8, "r", shape=(rows, self._dimensions))
                    known = self._mapped[path] = ((status.st_ino, rows), np.asarray(mapped))
                return known[1]
        except FileNotFoundError:
            return np.empty((0, self._dimensions), np.int8)


@with_clear_errors("the copy of the vectors")
def _write(paths: list[Path], batches: Iterable[tuple[Slots, Floats]]) -> None:
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for path in paths:
            path.touch()
        files = [stack.enter_context(path.open("r+b")) for path in paths]
        for slots, vectors in batches:
            run_starts = np.flatnonzero(np.diff(slots, prepend=-2) != 1).tolist()
            for start, end in zip(run_starts, [*run_starts[1:], len(slots)], strict=False):
                whole = np.rint(np.clip(vectors[start:end], -1, 1) * ONE).astype(np.int16)
                for file, half in zip(files, ((whole + 128) >> 8, whole), strict=True):
                    file.seek(int(slots[start]) * vectors.shape[1])
                    file.write(half.astype(np.int8).tobytes())
        for file in files:
            file.flush()
            os.fsync(file.fileno())
