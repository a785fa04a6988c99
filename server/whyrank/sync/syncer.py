"""Syncing the parts of a scope, one source at a time and never two syncs of a source at once."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from whyrank.access import Part
from whyrank.connectors.folder import FolderConnector
from whyrank.errors import ClosedError, SourceError, WhyrankError
from whyrank.indexing.writer import writing
from whyrank.records import Source
from whyrank.stores.index import Index
from whyrank.stores.sources import change_source
from whyrank.sync.registry import Registry, Sources, id_within
from whyrank.sync.run import Sync, SyncOptions


class Syncer:
    def __init__(self, index: Index, registry: Registry, wake_backlog: Callable[[], None]) -> None:
        self._index, self._registry, self._wake_backlog = index, registry, wake_backlog
        self._synced_at: dict[Part, float] = {}
        self._refreshing: dict[Part, threading.Thread] = {}
        self._lock = threading.Lock()

    def sync(self, parts: Sequence[Part], options: SyncOptions) -> None:
        """A source that fails is recorded and reported, and the others go on."""

        def after_batch() -> None:
            if options.starts_embedding:
                self._wake_backlog()
            options.after_batch()

        synced = {source.id for source in self._registry.current()[0].by_id.values() if source.is_synced}
        for source_id in dict.fromkeys(part.source for part in parts if part.source in synced):
            with self._index.lock(f"source-{source_id}"):
                own = [part for part in parts if part.source == source_id]
                self._sync_source(own, replace(options, after_batch=after_batch))
        if options.report.removed and options.starts_embedding:
            self._wake_backlog()

    def stale(self, parts: Sequence[Part], max_age: float | None, now: float) -> list[Part]:
        """The parts that are older than `max_age`, or than their source's own limit."""
        sources, found = self._registry.current()[0].by_id, []
        for part in parts:
            if (source := sources.get(part.source)) and source.is_synced:
                limit = self._registry.max_age(source) if max_age is None else max_age
                age = now - max(source.last_full_sync or 0, self._synced_at.get(part, 0))
                found += [part] if limit is not None and age > limit else []
        return found

    def refresh(self, parts: Sequence[Part], max_age: float | None, deadline: float) -> list[Part]:
        """Sync what is stale, for up to `deadline` seconds. Returns what is still being read.

        Searches share a sync that is under way, and start another if that one began too early for them.
        """
        asked, end = time.time(), time.monotonic() + deadline
        for _ in range(2):
            threads = [self._refresh_in_background(part) for part in self.stale(parts, max_age, asked)]
            for thread in threads:
                thread.join(max(0, end - time.monotonic()))
            if not threads or time.monotonic() >= end:
                break
        return [part for part in parts if part in self._refreshing and self._refreshing[part].is_alive()]

    def close(self) -> None:
        for thread in list(self._refreshing.values()):
            thread.join()

    def _refresh_in_background(self, part: Part) -> threading.Thread:
        def work() -> None:
            try:
                self.sync([part], SyncOptions())
            except ClosedError:
                return

        with self._lock:
            if part not in self._refreshing or not self._refreshing[part].is_alive():
                thread = threading.Thread(target=work, name="whyrank-refresh", daemon=True)
                thread.start()
                self._refreshing[part] = thread
            return self._refreshing[part]

    def _sync_source(self, parts: list[Part], options: SyncOptions) -> None:
        sources, scope = self._registry.current()
        source = sources.by_id.get(parts[0].source)
        if source is None:  # Forgotten or taken over while we waited.
            return
        started = time.time()
        connector = self._registry.connector(source, sources)
        taken_over = _taken_over(sources, source, connector, parts)
        self._inherit_forgotten(source, taken_over)
        outcome: dict[str, str | float | None] = {"last_sync": started, "error": None}
        try:
            Sync(self._index, source, connector, options).run(parts)
        except ClosedError:
            raise
        except WhyrankError as error:
            advice = " Nothing was deleted. Restore it, or forget the source." if isinstance(error, SourceError) else ""
            options.report.errors.append(f"{error}{advice}")
            outcome = {"error": str(error)}
        else:
            self._synced_at |= {part: started for part in parts if part in scope}
            if any(part.is_whole for part in parts):
                outcome["last_full_sync"] = started
            for inner in taken_over:  # Only now, so that its vectors were reused and its searches never ran dry.
                with self._index.lock(f"source-{inner.id}"), writing(self._index) as batch:
                    batch.remove_source(inner.id)
        with self._index.catalog.write() as db:
            change_source(db, source.id, **outcome)

    def _inherit_forgotten(self, source: Source, taken_over: list[Source]) -> None:
        for inner in taken_over:
            folder = id_within(source, inner.path if inner.path.is_dir() else inner.path.parent)
            with self._index.catalog.write() as db:
                db.execute(
                    "INSERT OR IGNORE INTO forgotten SELECT ?, ? || key FROM forgotten WHERE source = ?",
                    (source.id, folder and folder + "/", inner.id),
                )


def _taken_over(sources: Sources, source: Source, connector: FolderConnector, parts: list[Part]) -> list[Source]:
    """Folders that were given before the one around them, and that this sync reads."""
    found = []
    for inner in sources.inside(source.path):
        if inner.origin == "path" and inner.id != source.id:
            prefix = id_within(source, inner.path)
            is_read = any(
                part.holds(source.id, prefix + "/" * bool(prefix and inner.type == "folder")) for part in parts
            )
            if is_read and not connector.leaves_out(prefix):
                found.append(inner)
    return found
