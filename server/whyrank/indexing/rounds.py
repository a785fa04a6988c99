"""Embedding a round of waiting texts at a time."""

import logging
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from sqlite3 import Row

import numpy as np

from whyrank.access import Scope
from whyrank.indexing.preparation import text_to_embed
from whyrank.indexing.vectors import store_vectors
from whyrank.models.embedder import Embedder
from whyrank.stores.catalog import Db
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, queued_passages

LEASE_SECONDS = 15
ROUND_SECONDS = 1.0
"""Long enough to make the commit's cost small, short enough that a fresh write or an exit does not wait."""
FEWEST_A_ROUND, MOST_A_ROUND = 16, 4096
SET_ASIDE_SECONDS = 600
REFUSED = "The model gives no vector for some passages, so only keywords find them. The log names their documents."

log = logging.getLogger(__name__)


def waiting_texts(db: Db, space: Space, scope: Scope | None, count: int, but: Sequence[int] = ()) -> list[Row]:
    """The most urgent ones, `but` for these slots."""
    queued = queued_passages(space.id, scope, but)
    return db.execute(
        "SELECT slot, digest, priority, context, text FROM"
        f" (SELECT min(p.id) AS id, priority {queued.text}"
        " GROUP BY q.priority, q.slot ORDER BY q.priority DESC, q.slot LIMIT ?)"
        " CROSS JOIN passages USING (id) CROSS JOIN slots USING (slot)",
        (*queued.parameters, count),
    ).fetchall()


class Rounds:
    """Embeds a round at a time under the lease, which keeps several processes from fighting over the CPU.

    Whoever has the more recent write to embed takes it over. It also ends with its holder, or if that stalls.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._size = FEWEST_A_ROUND
        self._has_lease = False
        self._store = ThreadPoolExecutor(1, thread_name_prefix="whyrank-store")
        self._storing: Future[None] | None = None
        self._being_stored: dict[int, bytes] = {}
        self._refused: dict[bytes, float] = {}
        """The digests of the texts that got no vector, and when to try each again."""
        self.least_priority = 0.0
        self.is_waiting_for_turn = False

    def embed(self, space: Space, scope: Scope | None, embedder: Embedder) -> bool:
        """False if another process has the lease. A round's vectors are stored while the next round's are made."""
        with self._index.catalog.read() as db:
            rows = waiting_texts(db, space, scope, self._size, [*self._being_stored, *self.set_aside(db)])
        priority = max([self.least_priority, *(row["priority"] for row in rows)])
        self.is_waiting_for_turn = bool(rows) and not self._take_lease(priority)
        if self.is_waiting_for_turn:
            self._finish_storing()
            return False
        is_last = len(rows) < self._size
        if rows:
            started = time.monotonic()
            vectors = embedder.embed([text_to_embed(row["context"], row["text"]) for row in rows], "document")
            fitting = int(len(rows) * ROUND_SECONDS / max(time.monotonic() - started, 1e-3))
            self._size = max(FEWEST_A_ROUND, min(fitting, 4 * len(rows), MOST_A_ROUND))
            self._finish_storing()
            is_made = np.isfinite(vectors[:, 0])
            self._put_aside(compress(rows, ~is_made))
            self._being_stored = {row["slot"]: row["digest"] for row in compress(rows, is_made)}
            self._storing = self._store.submit(
                store_vectors, self._index, space, [*self._being_stored.items()], vectors[is_made]
            )
        if is_last:
            self._finish_storing()
        return True

    def set_aside(self, db: Db) -> list[int]:
        """The slots that are not tried for now."""
        found = (db.execute("SELECT slot FROM slots WHERE digest = ?", (digest,)) for digest in self._still_refused())
        return [slot for rows in found for (slot,) in rows]

    def release(self) -> None:
        self.is_waiting_for_turn = False
        try:
            self._finish_storing()
        finally:
            if self._has_lease:
                with self._index.catalog.write() as db:
                    db.execute("UPDATE state SET lease_holder = NULL WHERE lease_holder = ?", (self._index.process,))
                self._has_lease = False

    def _still_refused(self) -> dict[bytes, float]:
        return {digest: until for digest, until in self._refused.copy().items() if time.monotonic() < until}

    def _put_aside(self, rows: Iterable[Row]) -> None:
        self._refused = self._still_refused()
        for row in rows:
            self._refused[row["digest"]] = time.monotonic() + SET_ASIDE_SECONDS
            with self._index.catalog.read() as db:
                keys = "SELECT key FROM passages JOIN documents AS d ON d.id = document WHERE slot = ? LIMIT 1"
                for (key,) in db.execute(keys, (row["slot"],)).fetchall():
                    log.warning("The model gives no vector for a passage of %r.", key)

    def _finish_storing(self) -> None:
        storing, self._storing, self._being_stored = self._storing, None, {}
        if storing:
            storing.result()

    def _take_lease(self, priority: float) -> bool:
        me, now = self._index.process, time.time()
        self._index.announce_process()
        with self._index.catalog.write() as db:
            holder, theirs, until = db.execute("SELECT lease_holder, lease_priority, lease_until FROM state").fetchone()
            self._has_lease = (
                holder in (None, me) or priority > theirs or now > until or not self._index.is_running(holder)
            )
            if self._has_lease:
                lease = (me, priority, now + LEASE_SECONDS)
                db.execute("UPDATE state SET lease_holder = ?, lease_priority = ?, lease_until = ?", lease)
        return self._has_lease
