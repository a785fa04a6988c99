"""The vector table and its copy, each made again from the other."""

import shutil
import time
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from whyrank.errors import DamagedError
from whyrank.replies import counted
from whyrank.stores.catalog import Db, as_json, bump
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, all_spaces, embedded_slots, find_space

TABLE_REFILLED = "The vector table was missing or damaged, so it was filled again from the copy."

Given = ParamSpec("Given")


def mending[**Given](work: Callable[Concatenate[Index, Given], None]) -> Callable[Concatenate[Index, Given], None]:
    """If the table is damaged, it is filled again from the copy."""

    @wraps(work)
    def mended(index: Index, /, *given: Given.args, **options: Given.kwargs) -> None:
        for remedy in (Index.close_tables, _discard_tables):  # Another process may just have made it anew.
            try:
                return work(index, *given, **options)
            except DamagedError:
                remedy(index)
        return work(index, *given, **options)

    return mended


@mending
def restore_copy(index: Index, space: Space) -> None:
    with index.lock("vectors"):
        refill_copy(index, space)


def _discard_tables(index: Index) -> None:
    with index.lock("vectors"):
        with index.catalog.write() as db:
            for space in all_spaces(db):
                mark_unfiled(db, space, embedded_slots(db, space.id))
            db.execute("UPDATE spaces SET indexed_rows = 0")
            bump(db, "vector")
        index.close_tables()
        for folder in index.folder.glob("vectors-*/*.lance"):
            shutil.rmtree(folder, ignore_errors=True)
    index.report_repair(TABLE_REFILLED)


def mark_unfiled(db: Db, space: Space, slots: NDArray[np.int64]) -> None:
    db.execute("INSERT OR IGNORE INTO unfiled SELECT ?, value FROM json_each(?)", (space.id, as_json(slots.tolist())))


def refill_copy(index: Index, space: Space) -> None:
    """If it is lost or cut short. What the table lacks too is queued again. The caller holds the vector lock."""
    copy = index.vector_copy(space)
    with index.catalog.read() as db:
        is_short = db.execute(
            "SELECT 1 FROM slots WHERE slot >= ? AND digest IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM vector_queue AS q WHERE q.slot = slots.slot AND q.space = ?)",
            (copy.matrix().slots, space.id),
        ).fetchone()
        if not is_short or not find_space(db, space.id):
            return
    table = index.vector_table(space)
    present = table.slots()
    with index.catalog.write() as db:  # First, since the gaps of a refilled copy would pass for vectors.
        lost = np.setdiff1d(embedded_slots(db, space.id), present).tolist()
        db.executemany("INSERT INTO vector_queue VALUES (?, ?, ?)", [(space.id, slot, time.time()) for slot in lost])
        db.execute("DELETE FROM unfiled WHERE space = ?", (space.id,))
        bump(db, "vector")
    copy.replace(table.scan())
    again = f" The table lacked {counted(len(lost), 'vector')}, which the model makes again." * bool(lost)
    index.report_repair(f"The copy of the vectors was missing or cut short, so it was filled from the table.{again}")
    with index.catalog.write() as db:
        bump(db, "vector")
