"""The catalog's side of the vectors: which model made them, and which are still to come."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whyrank.access import Scope
from whyrank.replies import Tuning
from whyrank.stores.catalog import Db, as_json, bump, integer_columns
from whyrank.stores.selection import Sql, all_of, in_scope

FLOAT_BYTES = 4


@dataclass(frozen=True, slots=True)
class Space:
    id: int
    model: str | None
    probe: bytes | None
    writes: int
    indexed_rows: int
    tuning: Tuning | None
    """It lies with the vectors that it was chosen on, and so goes when the model changes."""

    @property
    def dimensions(self) -> int:
        return len(self.probe or b"") // FLOAT_BYTES


def all_spaces(db: Db) -> list[Space]:
    """The active one first."""
    rows = db.execute("SELECT id, model, probe, writes, indexed_rows, tuning FROM spaces ORDER BY is_active DESC")
    return [Space(**{**row, "tuning": json.loads(row["tuning"] or "null")}) for row in rows]


def active_space(db: Db) -> Space:
    return all_spaces(db)[0]


def find_space(db: Db, space: int) -> Space | None:
    return next((found for found in all_spaces(db) if found.id == space), None)


def store_tuning(db: Db, space: int, tuning: Tuning | None) -> None:
    db.execute("UPDATE spaces SET tuning = ? WHERE id = ?", (tuning and json.dumps(tuning), space))
    bump(db, "vector")


def queued_passages(space: int, scope: Scope | None, but: Sequence[int] = ()) -> Sql:
    """`FROM` and `WHERE` for the passages `p` that wait for a vector, as `q` of the queue, `but` for these slots."""
    wanted = Sql("1") if scope is None else in_scope(scope)
    if but:
        wanted = all_of([wanted, Sql("q.slot NOT IN (SELECT value FROM json_each(?))", (as_json(but),))])
    return Sql(
        "FROM vector_queue AS q CROSS JOIN passages AS p ON p.slot = q.slot"
        f" CROSS JOIN documents AS d ON d.id = p.document WHERE q.space = {space} AND {wanted.text}",
        wanted.parameters,
    )


def has_queued(db: Db, space: int, scope: Scope | None, but: Sequence[int] = ()) -> bool:
    queued = queued_passages(space, scope, but)
    return db.execute(f"SELECT 1 {queued.text} LIMIT 1", queued.parameters).fetchone() is not None


def count_queued(db: Db, space: int, scope: Scope | None) -> int:
    queued = queued_passages(space, scope)
    return int(db.execute(f"SELECT count(*) {queued.text}", queued.parameters).fetchone()[0])


def embedded_slots(db: Db, space: int) -> NDArray[np.int64]:
    (used,) = integer_columns(db, ["slot"], "slots WHERE digest IS NOT NULL")
    return used[~np.isin(used, waiting_slots(db, space))]


def waiting_slots(db: Db, space: int) -> NDArray[np.int64]:
    return integer_columns(db, ["slot"], "vector_queue WHERE space = ?", (space,))[0]


def put_first(db: Db, scope: Scope) -> None:
    """Ahead of whatever was written later elsewhere."""
    queued = queued_passages(active_space(db).id, scope)
    db.execute(
        f"UPDATE vector_queue SET priority = ? WHERE slot IN (SELECT q.slot {queued.text})",
        (time.time(), *queued.parameters),
    )
