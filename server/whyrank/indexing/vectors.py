"""Writing vectors, erasing them, and the upkeep of their table and its copy. All under the vector lock.

A vector is stored once it is in the copy. The table follows in larger steps, since opening it takes a second.
"""

import os
from collections.abc import Sequence

import numpy as np

from whyrank.indexing.vector_repair import TABLE_REFILLED, mark_unfiled, mending, refill_copy
from whyrank.models.embedder import Vectors
from whyrank.stores.catalog import as_json, bump, integer_columns
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, all_spaces, embedded_slots, find_space

SCAN_LIMIT = 2_000_000
"""Up to this many vectors the copy is scanned, which is faster than the approximate index and misses less."""
WRITES_BEFORE_COMPACTION = 16
ROWS_PER_DEFERRED_WRITE = 2000
"""Compaction rewrites the table, so a larger one is compacted more rarely."""
ROWS_A_FILING, FEWEST_WORTH_OPENING = 20_000, 100
UNUSED = "SELECT slot FROM slots INDEXED BY slots_unused WHERE digest IS NULL AND is_wiped = 0"


@mending
def store_vectors(index: Index, space: Space, texts: Sequence[tuple[int, bytes]], vectors: Vectors) -> None:
    """`texts` are slots with their digests. One that was deleted or done by another process meanwhile is dropped."""
    with index.lock("vectors"):
        with index.catalog.read() as db:
            rows = db.execute(
                "SELECT slot, digest FROM json_each(?) CROSS JOIN slots ON slot = value"
                " CROSS JOIN vector_queue USING (slot) WHERE space = ?",
                (as_json(slot for slot, _ in texts), space.id),
            )
            waiting = {(slot, digest) for slot, digest in rows}
        if not (wanted := [at for at, text in enumerate(texts) if text in waiting]):
            return
        slots = [texts[at][0] for at in wanted]
        refill_copy(index, space)  # Writing past the end of a lost copy would hide the loss.
        index.vector_copy(space).put(slots, vectors[wanted])
        with index.catalog.write() as db:
            given = (space.id, as_json(slots))
            db.execute("DELETE FROM vector_queue WHERE space = ? AND slot IN (SELECT value FROM json_each(?))", given)
            db.execute(
                "INSERT OR IGNORE INTO unfiled SELECT spaces.id, value FROM spaces, json_each(?2) WHERE spaces.id = ?1",
                given,
            )
            bump(db, "vector")


def _file_if_due(index: Index, space_id: int, least: int) -> None:
    """Bring the table up to date, if it lacks at least that many. An approximate index always needs them all."""
    with index.catalog.read() as db:
        space = find_space(db, space_id)
        skipped = 0 if not space or space.indexed_rows else least - 1
        is_due = db.execute("SELECT 1 FROM unfiled WHERE space = ? LIMIT 1 OFFSET ?", (space_id, skipped)).fetchone()
    if space and is_due:
        index.table_to_write(space).count()  # Opens it, which must not hold the lock.
        with index.lock("vectors"):
            _file(index, space)


@mending
def erase_unused_vectors(index: Index) -> None:
    """Only an erased slot is used again, so a vector can never pass for another text's."""
    with index.catalog.read() as db:
        if not db.execute(UNUSED).fetchone():
            return
    with index.lock("vectors"):
        with index.catalog.read() as db:
            slots, spaces = [slot for (slot,) in db.execute(UNUSED)], all_spaces(db)
        for space in spaces:
            if space.model:
                index.table_to_write(space).delete(slots)
                index.vector_copy(space).erase(slots)
        with index.catalog.write() as db:
            among, given = "IN (SELECT value FROM json_each(?))", (as_json(slots),)
            db.execute(f"UPDATE slots SET is_wiped = 1 WHERE slot {among}", given)
            db.execute(f"DELETE FROM unfiled WHERE space IN (SELECT id FROM spaces) AND slot {among}", given)
            db.execute("UPDATE spaces SET writes = writes + ?", (1 + len(slots) // 100,))


@mending
def keep_up(index: Index, space_id: int, *, is_idle: bool) -> None:
    """File and compact when due. When idle, also train the approximate index if the table is large and has doubled."""
    _file_if_due(index, space_id, 1 if is_idle else ROWS_A_FILING)
    with index.catalog.read() as db:
        space = find_space(db, space_id)
        (slots,) = db.execute("SELECT coalesce(max(slot) + 1, 0) FROM slots").fetchone()
    if not space or not space.model or not space.writes:
        return
    may_need_index = is_idle and slots > max(SCAN_LIMIT, 2 * space.indexed_rows)
    patience = max(WRITES_BEFORE_COMPACTION, slots // ROWS_PER_DEFERRED_WRITE // (10 if is_idle else 1))
    if space.writes < patience and not may_need_index:
        return
    with index.lock("vectors"):
        with index.catalog.read() as db:
            spaces = {found.id: found for found in all_spaces(db)}
        index.delete_spaces_except(set(spaces))
        if space_id in spaces:
            _compact(index, spaces[space_id], may_train=is_idle)


@mending
def drop_dead_vectors(index: Index) -> None:
    """From the table's files too, where a deleted row is only marked."""
    erase_unused_vectors(index)
    with index.lock("vectors"):
        with index.catalog.read() as db:
            spaces = all_spaces(db)
        index.delete_spaces_except({space.id for space in spaces})
        for draft in index.folder.glob("vectors-*/*.draft"):
            draft.unlink()
        for space in spaces:
            if space.model:
                _compact(index, space, may_train=False, is_thorough=True)


def finish_upkeep(index: Index, space_id: int) -> None:
    """Before a process ends. A few vectors are not worth opening the table for, and wait for the next."""
    with index.catalog.read() as db:
        space = find_space(db, space_id)
        (waiting,) = db.execute(f"SELECT (SELECT count(*) FROM unfiled) + (SELECT count(*) FROM ({UNUSED}))").fetchone()
    if space and (waiting >= FEWEST_WORTH_OPENING or not index.has_table_to_open(space)):
        erase_unused_vectors(index)
        keep_up(index, space_id, is_idle=True)


def _file(index: Index, space: Space) -> None:
    refill_copy(index, space)
    while True:
        with index.catalog.read() as db:
            origin = "(SELECT slot FROM unfiled WHERE space = ? ORDER BY slot LIMIT ?)"
            (slots,) = integer_columns(db, ["slot"], origin, (space.id, ROWS_A_FILING))
        if not len(slots):
            return
        matrix = index.vector_copy(space).matrix()
        if len(present := slots[slots < matrix.slots]):
            index.table_to_write(space).put(present, matrix.rows(present))
        with index.catalog.write() as db:
            db.execute("DELETE FROM unfiled WHERE space = ? AND slot <= ?", (space.id, int(slots.max())))
            db.execute("UPDATE spaces SET writes = writes + 1 WHERE id = ?", (space.id,))


def _compact(index: Index, space: Space, *, may_train: bool, is_thorough: bool = False) -> None:
    table, copy = index.table_to_write(space), index.vector_copy(space)
    _file(index, space)
    with index.catalog.read() as db:
        embedded = embedded_slots(db, space.id)
    indexed_rows = space.indexed_rows
    if table.count() < len(embedded):  # It was lost.
        indexed_rows = 0
        with index.catalog.write() as db:
            mark_unfiled(db, space, embedded)
        index.report_repair(TABLE_REFILLED)
        _file(index, space)
    if may_train and len(embedded) > max(SCAN_LIMIT, 2 * indexed_rows):
        table.build_index()
        indexed_rows = len(embedded)
    table.compact(is_thorough)
    is_mostly_empty = (matrix := copy.matrix()).slots > 2 * embedded.max(initial=0) + 2
    if is_mostly_empty and os.name != "nt":  # Windows does not replace a mapped file.
        copy.replace((some, matrix.rows(some)) for some in np.array_split(embedded, 1 + len(embedded) // ROWS_A_FILING))
    with index.catalog.write() as db:
        db.execute("UPDATE spaces SET writes = 0, indexed_rows = ? WHERE id = ?", (indexed_rows, space.id))
        bump(db, "vector")
