"""Running a server's schedules. Every server tries, and the one that gets a source's lock first does the work."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from whyrank.access import Part
from whyrank.durations import parse_duration
from whyrank.errors import ClosedError, WhyrankError
from whyrank.records import Source
from whyrank.stores.index import Index
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import Syncer
from whyrank.timetable import next_sync

TICK_SECONDS = 0.25
TROUBLE_SECONDS = 15
TIDY_SECONDS = 60

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, index: Index, registry: Registry, syncer: Syncer, tidy: Callable[[], None]) -> None:
        self._index, self._registry, self._syncer, self._tidy = index, registry, syncer, tidy
        self._started = self._tidied = time.time()
        self._running: dict[int, Future[None]] = {}
        self._thread = threading.Thread(target=self._run, name="whyrank-schedules", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        pause = 0.0
        while not self._index.closing.wait(pause):
            try:
                self._start_what_is_due()
                if time.time() - self._tidied >= TIDY_SECONDS:
                    self._tidied = time.time()
                    self._tidy()
                pause = TICK_SECONDS
            except ClosedError:
                return
            except Exception as error:
                cause = error if isinstance(error, WhyrankError) else repr(error)
                log.warning("Cannot run the schedules (%s). Trying again in %d s.", cause, TROUBLE_SECONDS)
                pause = TROUBLE_SECONDS

    def _start_what_is_due(self) -> None:
        for source_id in [id_ for id_, sync in self._running.items() if sync.done()]:
            self._running.pop(source_id).result()
        sources, scope = self._registry.current()
        for part in scope:
            source = sources.by_id[part.source]
            is_ours = source.origin == "config" and part == Part(source.id) and source.id not in self._running
            if is_ours and self._is_due(source):
                self._running[source.id] = self._syncer.start([part], SyncOptions(is_wanted=self._is_due))

    def _is_due(self, source: Source) -> bool:
        settings, now = self._registry.settings(source), time.time()
        if now < (source.not_before or 0) or self._registry.is_superseded(source):
            return False
        is_new_to_us = (source.last_run or 0) < self._started
        if is_new_to_us and not source.is_folder and source.fingerprint != self._registry.fingerprint(source):
            return True
        if (due := next_sync(source, settings)) is not None:
            return due <= now
        # Without a schedule, once as the server starts. Folders have their watcher for that.
        return not source.is_folder and (source.last_run or 0) < self._started - parse_duration(settings.min_age)
