"""Pulling the changes of the sources that are older than a search allows."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import replace

from whyrank.access import Part, Scope
from whyrank.durations import parse_duration
from whyrank.freshness.deadline import Deadline
from whyrank.records import Source
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import Syncer

LOOK_SECONDS = 0.02
"""Another process's sync, or the first half of ours, may be all that is needed."""
NEVER_READ = 1e9
"""An age that only a source which was never read exceeds."""


class Pulls:
    def __init__(self, registry: Registry, syncer: Syncer) -> None:
        self._registry, self._syncer = registry, syncer
        self._started: dict[Part, Future[None]] = {}
        self._listings: dict[Part, Future[None]] = {}
        self._lock = threading.Lock()

    def allowed_ages(self, scope: Scope, max_age: str | None) -> dict[Part, float]:
        """For the parts that have a limit: the search's, else their source's."""
        sources, ages = self._registry.current()[0].by_id, dict[Part, float]()
        for part in scope:
            if (source := sources.get(part.source)) and source.is_synced and not part.is_live:
                limit = max_age or (source.origin == "config" and self._registry.settings(source).max_age)
                ages |= {part: parse_duration(limit)} if limit else {}
        return ages

    def unread(self, scope: Scope) -> dict[Part, float]:
        sources = self._registry.current()[0].by_id
        remote = {s.id for s in sources.values() if s.is_remote and not s.last_sync}
        return {part: NEVER_READ for part in scope if part.source in remote and not part.is_live}

    def min_age(self, source: Source) -> float:
        return parse_duration(self._registry.settings(source).min_age)

    def pull(
        self, ages: dict[Part, float], deadline: Deadline, keeping: float = 0, options: SyncOptions | None = None
    ) -> list[Part]:
        """Returns what is still being read. A sync under way is shared, and repeated if it began too early."""
        tried: dict[Part, Future[None]] = {}
        now = deadline.asked_at
        while True:
            ended = {part for part, sync in tried.items() if sync.done()}  # Before the look at what they left.
            sources = self._registry.current()[0].by_id
            waiting = [
                part
                for part in ages.keys() - ended
                if part.source in sources and self._is_awaited(sources[part.source], part, ages[part], now)
            ]
            syncs = [tried.get(part) or self._start(part, ages[part], now, options, tried) for part in waiting]
            if not waiting or not deadline.left(keeping):
                return waiting
            wait(syncs, min(deadline.left(keeping), LOOK_SECONDS))

    def list_soon(self, parts: Iterable[Part]) -> None:
        """For sources that have lost more documents than searches may remove. Other searches would still show them."""
        with self._lock:
            for part in parts:
                if part not in self._listings or self._listings[part].done():
                    self._listings[part] = self._syncer.start([part], SyncOptions(lists=True))

    def is_stale(self, source: Source, part: Part, age: float, now: float) -> bool:
        return now - self._syncer.synced_at(source, part) > age

    def _is_due(self, source: Source, part: Part, age: float, now: float) -> bool:
        """min_age counts from the last try, so that a source that fails is not hammered either."""
        min_age, last_try = self.min_age(source), source.last_attempt or 0
        is_resting = now < (source.not_before or 0) or (min_age and now - last_try < min_age)
        has_just_failed = source.error and last_try > now
        return self.is_stale(source, part, age, now) and not is_resting and not has_just_failed

    def _is_awaited(self, source: Source, part: Part, age: float, now: float) -> bool:
        is_under_way = part in self._started and not self._started[part].done()
        return self.is_stale(source, part, age, now) if is_under_way else self._is_due(source, part, age, now)

    def _start(
        self, part: Part, age: float, now: float, options: SyncOptions | None, own: dict[Part, Future[None]]
    ) -> Future[None]:
        with self._lock:
            if part not in self._started or self._started[part].done():
                options = replace(
                    options or SyncOptions(),
                    is_hurried=True,
                    is_wanted=lambda source: self._is_due(source, part, age, now),
                )
                own[part] = self._started[part] = self._syncer.start([part], options)
            return self._started[part]
