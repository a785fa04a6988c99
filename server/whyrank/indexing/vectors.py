"""Writing vectors, erasing them, and the upkeep of their table and its copy. All under the vector lock."""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from whyrank.models.embedder import Vectors
from whyrank.stores.catalog import as_json, bump
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, all_spaces, embedded_slots, find_space

EXACT_SCAN_LIMIT = 200_000
"""Up to this many vectors, scanning the copy is about as fast as the approximate index, and exact."""
WRITES_BEFORE_COMPACTION = 16
ROWS_PER_DEFERRED_WRITE = 2000
"""Compaction rewrites the table, so a larger one is compacted more rarely."""
ROWS_A_REFILL = 50_000


def store_vectors(index: Index, space: Space, texts: Sequence[tuple[int, bytes]], vectors: Vectors) -> None:
    """`texts` are slots with their digests. One that was deleted or done by another process meanwhile is dropped."""
    with index.lock("vectors"):
        with index.catalog.read() as db:
            rows = db.execute(
                "SELECT slot, digest FROM slots JOIN vector_queue USING (slot)"
                " WHERE space = ? AND slot IN (SELECT value FROM json_each(?))",
                (space.id, as_json(slot for slot, _ in texts)),
            )
            waiting = {(slot, digest) for slot, digest in rows}
        if not (wanted := [at for at, text in enumerate(texts) if text in waiting]):
            return
        slots = [texts[at][0] for at in wanted]
        _restore_copy(index, space)  # Writing past the end of a lost copy would hide the loss.
        index.vector_table(space).put(slots, vectors[wanted])
        index.vector_copy(space).put(slots, vectors[wanted])
        with index.catalog.write() as db:
            db.executemany("DELETE FROM vector_queue WHERE slot = ? AND space = ?", [(s, space.id) for s in slots])
            db.execute("UPDATE spaces SET writes = writes + 1 WHERE id = ?", (space.id,))
            bump(db, "vector")


def erase_unused_vectors(index: Index) -> None:
    """Only an erased slot is used again, so a vector can never pass for another text's."""
    unused = "SELECT slot FROM slots INDEXED BY slots_unused WHERE digest IS NULL AND is_wiped = 0"
    with index.catalog.read() as db:
        if not db.execute(unused).fetchone():
            return
    with index.lock("vectors"):
        with index.catalog.read() as db:
            slots, spaces = [slot for (slot,) in db.execute(unused)], all_spaces(db)
        for space in spaces:
            if space.model:
                index.vector_table(space).delete(slots)
                index.vector_copy(space).erase(slots)
        with index.catalog.write() as db:
            db.execute(
                "UPDATE slots SET is_wiped = 1 WHERE slot IN (SELECT value FROM json_each(?))", (as_json(slots),)
            )
            db.execute("UPDATE spaces SET writes = writes + ?", (1 + len(slots) // 100,))


def restore_copy(index: Index, space: Space) -> None:
    with index.lock("vectors"):
        _restore_copy(index, space)


def keep_up(index: Index, space_id: int, *, is_idle: bool) -> None:
    """Compact when due. When idle, also train the approximate index if the table is large and has doubled."""
    with index.catalog.read() as db:
        space = find_space(db, space_id)
        (slots,) = db.execute("SELECT coalesce(max(slot) + 1, 0) FROM slots").fetchone()
    if not space or not space.model or not space.writes:
        return
    may_need_index = is_idle and slots > max(EXACT_SCAN_LIMIT, 2 * space.indexed_rows)
    patience = WRITES_BEFORE_COMPACTION if is_idle else max(WRITES_BEFORE_COMPACTION, slots // ROWS_PER_DEFERRED_WRITE)
    if space.writes < patience and not may_need_index:
        return
    with index.lock("vectors"):
        with index.catalog.read() as db:
            spaces = {found.id: found for found in all_spaces(db)}
            embedded = embedded_slots(db, space_id)
        index.delete_spaces_except(set(spaces))
        if space_id in spaces:
            _compact(index, spaces[space_id], embedded, may_train=is_idle)


def _compact(index: Index, space: Space, embedded: list[int], *, may_train: bool) -> None:
    table, copy = index.vector_table(space), index.vector_copy(space)
    if len(table) < len(embedded) and len(matrix := copy.matrix()) > max(embedded):  # The table was lost.
        for start in range(0, len(embedded), ROWS_A_REFILL):
            table.put(embedded[start : start + ROWS_A_REFILL], matrix[embedded[start : start + ROWS_A_REFILL]])
    indexed_rows = space.indexed_rows
    if may_train and len(embedded) > max(EXACT_SCAN_LIMIT, 2 * indexed_rows):
        table.build_index()
        indexed_rows = len(embedded)
    table.compact()
    if len(copy.matrix()) > 2 * max(embedded, default=0) + 2:
        with suppress(PermissionError):  # Windows does not replace a mapped file.
            copy.replace(table.scan())
    with index.catalog.write() as db:
        db.execute("UPDATE spaces SET writes = 0, indexed_rows = ? WHERE id = ?", (indexed_rows, space.id))
        bump(db, "vector")


def _restore_copy(index: Index, space: Space) -> None:
    """Refill a lost or shortened copy from the table, and queue again whatever the table lacks too."""
    copy = index.vector_copy(space)
    with index.catalog.read() as db:
        is_short = db.execute(
            "SELECT 1 FROM slots WHERE slot >= ? AND digest IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM vector_queue AS q WHERE q.slot = slots.slot AND q.space = ?)",
            (len(copy.matrix()), space.id),
        ).fetchone()
        if not is_short or not find_space(db, space.id):
            return
    copy.replace(index.vector_table(space).scan())
    present = set(np.flatnonzero(copy.matrix().any(axis=1)).tolist())
    with index.catalog.write() as db:
        lost = [(space.id, slot, time.time()) for slot in embedded_slots(db, space.id) if slot not in present]
        db.executemany("INSERT INTO vector_queue VALUES (?, ?, ?)", lost)
        bump(db, "vector")
