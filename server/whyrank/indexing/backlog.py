"""Embedding the passages that wait for a vector: keywords first, vectors behind."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from whyrank.access import Scope
from whyrank.analysis.language import language_identifier
from whyrank.analysis.terms import drop_caches
from whyrank.errors import ClosedError, ModelError, StorageError, WhyrankError
from whyrank.indexing.erasure import erase_if_due
from whyrank.indexing.models import Models
from whyrank.indexing.rounds import REFUSED, ROUND_SECONDS, Rounds
from whyrank.indexing.vectors import erase_unused_vectors, finish_upkeep, keep_up
from whyrank.models.spec import PROBE
from whyrank.process import return_freed_memory
from whyrank.records import Progress, no_progress
from whyrank.stores.catalog import read_state
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, active_space, count_queued, has_queued, put_first, queued_passages
from whyrank.stores.table_worker import TABLE_WORKERS

POLL_SECONDS = 0.1
IDLE_SECONDS = 2.0
ROUNDS_OF_BULK_WORK = 10
REST_SECONDS = 60
"""This long after a write, and at once after bulk work, the 300 MB that only writes need are given back."""
LONGEST_WITHOUT_REST = 300
"""Writes may never pause for that long, and the caches of terms, kernels and the table would go on filling."""
SETTLING_SECONDS, LONGEST_SETTLING = 1.0, 30
"""After a write, others often follow, and so does a search for it."""
SHORTEST_TURN_SECONDS = 30
"""Each change of turn may waste a round, if both processes see the same passages."""
WAITING_FOR_TURN = "Another process is making vectors for this index. Those pending here come next, or upon a search."

log = logging.getLogger(__name__)


class Backlog:
    """A thread that embeds whatever waits within the engine's scope, and then does the upkeep."""

    def __init__(self, index: Index, models: Models, scope: Callable[[], Scope]) -> None:
        self._index, self._models, self._scope = index, models, scope
        self._rounds = Rounds(index)
        self._woken = threading.Event()
        self._moved = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="whyrank-vectors", daemon=True)
        self._failure: tuple[float, WhyrankError] | None = None
        self._last_logged = ""
        self._rounds_run = 0
        self._is_waiting_for_model = False
        self._idle_at: object = None
        self._rests_at = self._must_rest_at = self._must_settle_at = math.inf
        self._is_warm = False
        self._caught_up_in: tuple[int, float] | None = None
        """The space whose last vector was just made, and when. Its upkeep is due soon, or at the end."""
        self.expects_urgent_writes = False

    def wake(self) -> None:
        self._woken.set()
        with self._moved:
            if self._thread.ident is None:
                self._thread.start()

    def ask_for_turn(self) -> None:
        """Someone needs this process's vectors, so they go before another's older ones."""
        if time.time() - self._rounds.least_priority > SHORTEST_TURN_SECONDS:
            self._rounds.least_priority = time.time()

    def put_first(self, scope: Scope) -> None:
        with self._index.catalog.read() as db:
            is_waiting = has_queued(db, active_space(db).id, scope)
        if is_waiting:
            with self._index.catalog.write() as db:
                put_first(db, scope)

    def notes(self) -> list[str]:
        return [WAITING_FOR_TURN] if self._rounds.is_waiting_for_turn else []

    def wait(self, scope: Scope, timeout: float | None, progress: Progress = no_progress) -> None:
        """Raises what keeps the passages from being embedded."""
        started, most = time.monotonic(), 0
        if timeout is not None:  # Someone is waiting, and only briefly.
            self._rounds.least_priority = time.time()
        self.wake()
        while True:
            with self._index.catalog.read() as db:
                left = count_queued(db, active_space(db).id, scope)
            most = max(most, left)
            if most:
                progress("model" if self._is_waiting_for_model else "embedding", most - left, most)
            if not left or (timeout is not None and time.monotonic() - started >= timeout):
                return
            if self._failure and self._failure[0] >= started:
                raise self._failure[1]
            if self._index.closing.is_set():
                raise ClosedError("whyrank closed before the last vector was made.")
            with self._moved:  # Counting a long queue is work too, so it is counted less often.
                self._moved.wait(min(POLL_SECONDS + left / 10_000, ROUND_SECONDS))

    def wait_for_latest(self, scope: Scope, since: float, timeout: float, *, even_if_busy: bool) -> None:
        """For the vectors of what was written since then. Behind a backlog they would take a whole round longer."""
        end, started = time.monotonic() + timeout, time.monotonic()
        while True:
            with self._index.catalog.read() as db:
                queued = queued_passages(active_space(db).id, scope, self._rounds.set_aside(db))
                has_latest, has_older = (
                    db.execute(
                        f"SELECT 1 {queued.text} AND q.priority {side} ? LIMIT 1", (*queued.parameters, since)
                    ).fetchall()
                    for side in (">=", "<")
                )
            has_failed = self._failure and self._failure[0] >= started
            if not has_latest or (has_older and not even_if_busy) or has_failed or time.monotonic() >= end:
                return
            self.wake()
            with self._moved:
                self._moved.wait(min(POLL_SECONDS, max(0, end - time.monotonic())))

    def close(self) -> None:
        """The index must be closing."""
        self._woken.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _work(self) -> None:
        while not self._index.closing.is_set():
            self._woken.clear()
            started = time.monotonic()
            try:
                pause = self._step(started)
            except Exception as error:
                if not isinstance(error, WhyrankError):
                    log.exception("Making vectors failed.")
                known = error if isinstance(error, WhyrankError) else StorageError(f"Cannot store vectors: {error}")
                if isinstance(error, StorageError) and str(error) != self._last_logged:
                    log.warning("%s", error)
                self._failure, pause, self._last_logged = (started, known), IDLE_SECONDS, str(error)
            self._notify()
            if not self._index.closing.is_set():
                self._woken.wait(pause)
        with suppress(WhyrankError):  # What was not stored is still queued, and so is the upkeep.
            self._rounds.release()
            if self._caught_up_in:
                finish_upkeep(self._index, self._caught_up_in[0])

    def _step(self, started: float) -> float:
        """Returns how long to pause."""
        scope = self._scope()
        with self._index.catalog.read() as db:
            space, aside = active_space(db), self._rounds.set_aside(db)
            moment = (read_state(db), scope, aside)
            has_work = moment != self._idle_at and has_queued(db, space.id, scope, aside)
        if aside and not has_work:
            self._failure = started, ModelError(REFUSED)
        if moment == self._idle_at:
            self._erase_if_due()
            return self._stand_by(space)
        if not has_work:
            self._rounds.release()
            self._caught_up_in = self._caught_up_in or (space.id, time.monotonic())
            self._must_settle_at = min(self._must_settle_at, started + LONGEST_SETTLING)
            if (left := min(self._caught_up_in[1] + SETTLING_SECONDS, self._must_settle_at) - time.monotonic()) > 0:
                return left
            erase_unused_vectors(self._index)
            keep_up(self._index, space.id, is_idle=True)
            self._caught_up_in, self._must_settle_at = None, math.inf
            self._erase_if_due()
            self._must_rest_at = min(self._must_rest_at, started + LONGEST_WITHOUT_REST)
            self._rests_at = time.monotonic() + REST_SECONDS * (self._rounds_run < ROUNDS_OF_BULK_WORK)
            self._idle_at, self._rounds_run, self._is_warm = moment, 0, False
            return_freed_memory()
            return self._stand_by(space)
        embedder = self._models.embedder(space, POLL_SECONDS)
        self._is_waiting_for_model = embedder is None
        if embedder is None or space.model is None:  # In the second case, read the space as it was just remembered.
            return 0
        if not self._rounds.embed(space, scope, embedder):
            return POLL_SECONDS
        self._rounds_run += 1
        self._notify()
        with self._index.catalog.read() as db:
            is_last = not has_queued(db, space.id, scope)
        if not is_last:
            return_freed_memory()
        self._caught_up_in = (space.id, time.monotonic()) if is_last else None
        keep_up(self._index, space.id, is_idle=False)
        return 0

    def _stand_by(self, space: Space) -> float:
        if time.monotonic() >= min(self._rests_at, self._must_rest_at):
            self._rests_at, self._must_rest_at, self._is_warm = math.inf, math.inf, False
            drop_caches()
            TABLE_WORKERS.end(busy_ones_too=False)
            self._models.rest()
            return_freed_memory()
        if self.expects_urgent_writes and space.model and not self._is_warm:
            # These take over a second, which the search that pulls the first change would otherwise share.
            if (embedder := self._models.embedder(space, POLL_SECONDS)) is None:
                return 0
            embedder.embed([PROBE], "document")
            language_identifier()
            self._is_warm = True
        return IDLE_SECONDS

    def _erase_if_due(self) -> None:
        if self._index.is_served:
            erase_if_due(self._index)

    def _notify(self) -> None:
        with self._moved:
            self._moved.notify_all()
