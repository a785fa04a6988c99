"""Syncing the parts of a scope, one source at a time and never two syncs of a source at once."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from whyrank.access import Part
from whyrank.background import in_background
from whyrank.connectors.folder import FolderConnector, Tree
from whyrank.durations import parse_duration
from whyrank.errors import ClosedError, SourceError, WhyrankError
from whyrank.filters import format_instant
from whyrank.indexing.erasure import owe_erasure
from whyrank.indexing.writer import writing
from whyrank.records import Source
from whyrank.stores.sources import change_source, remember_urls, start_over
from whyrank.sync.connections import Connections
from whyrank.sync.folders import Sources, id_within
from whyrank.sync.intake import Means
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.run import Sync
from whyrank.sync.sharing import has_other_readers

ENDING_SECONDS = 0.3
"""A sync that takes longer to stop hangs on its source, and is left behind. It can write nothing more."""
USUAL_LAG_SECONDS = 1.0
"""Within this, a change that was seen counts as just made. A saved file is read sooner."""
RESTART = "Its config has changed since this process started. Restart it."

log = logging.getLogger(__name__)


class Syncer:
    def __init__(
        self, means: Means, registry: Registry, connections: Connections, wake_backlog: Callable[[], None]
    ) -> None:
        self._means, self._index, self._registry, self._connections = means, means.index, registry, connections
        self._wake_backlog = wake_backlog
        self._synced_at: dict[Part, float] = {}
        self._started: set[Future[None]] = set()
        self._catching_up: tuple[set[int], float] = set(), 0

    def sync(self, parts: Sequence[Part], options: SyncOptions) -> None:
        """A source that fails is recorded and reported, and the others go on."""

        def after_batch() -> None:
            if options.starts_embedding:
                self._wake_backlog()
            options.after_batch()

        synced = {source.id for source in self._registry.current()[0].by_id.values() if source.is_synced}
        for source_id in dict.fromkeys(part.source for part in parts if part.source in synced and not part.is_live):
            with self._index.lock(f"source-{source_id}"), self._keeping_no_forgotten_copy(source_id):
                own = [part for part in parts if part.source == source_id]
                self._sync_source(own, replace(options, after_batch=after_batch))
        if options.report.removed and options.starts_embedding:
            self._wake_backlog()

    def start(self, parts: Sequence[Part], options: SyncOptions) -> Future[None]:
        started = in_background(partial(self.sync, parts, options), "sync")
        self._started.add(started)
        started.add_done_callback(self._started.discard)
        return started

    @contextmanager
    def catching_up(self, changed: Sequence[Part]) -> Iterator[None]:
        """For the watcher, around the sync that reads what it saw change."""
        self._catching_up = {part.source for part in changed}, time.monotonic()
        try:
            yield
        finally:
            self._catching_up = set(), 0

    def lagging(self) -> set[int]:
        """The sources that are known to have changed, and take a while to read."""
        sources, since = self._catching_up
        return sources if time.monotonic() - since >= USUAL_LAG_SECONDS else set()

    def synced_at(self, source: Source, part: Part) -> float:
        """When the last sync began that brought all of the part up to date. 0 for never."""
        if source.is_remote:
            return source.last_sync or 0
        return max(source.last_full_sync or 0, self._synced_at.get(part, 0))

    def close(self) -> None:
        wait(self._started.copy(), ENDING_SECONDS)

    @contextmanager
    def _keeping_no_forgotten_copy(self, source: int) -> Iterator[None]:
        """A connector's own files, such as a repository's copy, would hold what was forgotten."""
        owed = owe_erasure(self._index, source) if self._has_forgotten(source) else None
        try:
            yield
        finally:
            if self._index.source_folder(source).exists() and (owed or self._has_forgotten(source)):
                self._index.drop_source_folder(source)
            if owed:
                owed.unlink(missing_ok=True)

    def _has_forgotten(self, source: int) -> bool:
        with self._index.catalog.read() as db:
            query = "SELECT 1 FROM forgotten JOIN sources ON id = source WHERE id = ? AND type != 'folder' LIMIT 1"
            return bool(db.execute(query, (source,)).fetchall())

    def _sync_source(self, parts: list[Part], options: SyncOptions) -> None:
        sources, scope = self._registry.current()
        source, started = sources.by_id.get(parts[0].source), time.time()
        if source is None or not options.is_wanted(source):  # Forgotten, taken over or done while we waited.
            return
        if self._registry.is_superseded(source):
            options.report.errors.append(f"The source {source.name} was not read. {RESTART}")
            return
        if source.not_before and started < source.not_before and not options.rereads:
            until = format_instant(source.not_before)
            options.report.errors.append(
                f"The source {source.name} asked not to be read before {until}. --full overrules that."
            )
            return
        outcome: dict[str, str | float | None] = {
            "last_sync": started,
            "error": None,
            "failures": 0,
            "not_before": None,
        }
        if options.is_hurried and parse_duration(self._registry.settings(source).min_age):
            self._record(source, {"last_attempt": started})  # A command may end before its pull does.
        try:
            if self._run(source, sources, parts, options, partial(self._record, source, outcome)):
                outcome |= {"last_full_sync": started, "unlisted_removals": 0}
            self._synced_at |= {part: started for part in parts if part in scope}
        except Exception as error:
            if isinstance(error, ClosedError) or self._index.closing.is_set():
                raise ClosedError("whyrank closed during the sync. The next one goes on from here.") from None
            if not isinstance(error, WhyrankError):
                log.exception("The sync of %s failed.", source.name)
            outcome = self._failure(source, error, options)
        if source.origin == "url" and options.urls:
            with self._index.catalog.write() as db:
                remember_urls(db, source.id, options.urls)
        if not options.is_hurried and any(part.is_whole for part in parts):
            outcome["last_run"] = time.time()
        self._record(source, outcome | {"last_attempt": time.time()})

    def _run(
        self, source: Source, sources: Sources, parts: list[Part], options: SyncOptions, has_changes: Callable[[], None]
    ) -> bool:
        """Says whether all of the source is now known to be in step."""
        connector = self._connections.connector(source, parts, options.urls)
        if connector.can("changes"):  # A cursor stands for the whole source.
            parts = [Part(source.id)]
        fingerprint = self._registry.fingerprint(source)
        if source.fingerprint != fingerprint or options.rereads:
            self._start_over(source, fingerprint)
        taken_over = (
            _taken_over(sources, source, connector.tree, parts) if isinstance(connector, FolderConnector) else []
        )
        self._inherit_forgotten(source, taken_over)
        is_complete = Sync(self._means, source, connector, parts, options).run(has_changes)
        for inner in taken_over:  # Only now, so that its vectors were reused and its searches never ran dry.
            with self._index.lock(f"source-{inner.id}"), writing(self._index) as batch:
                batch.remove_source(inner.id)
        return is_complete and any(part.is_whole for part in parts)

    def _start_over(self, source: Source, fingerprint: str) -> None:
        if has_other_readers(source, self._registry.settings(source).readers_origin):
            with writing(self._index) as batch:
                rows = batch.db.execute("SELECT id FROM documents WHERE source = ?", (source.id,))
                batch.seal(source.id, [id_ for (id_,) in rows])
        with self._index.catalog.write() as db:
            start_over(db, source.id, fingerprint)

    def _failure(self, source: Source, error: Exception, options: SyncOptions) -> dict[str, str | float | None]:
        retry_after = error.retry_after if isinstance(error, SourceError) else None
        advice = " What was indexed from it stays." if isinstance(error, SourceError) and source.last_sync else ""
        cause = str(error) if isinstance(error, WhyrankError) else self._means.secrets.hide(f"{error!r}.")
        options.report.errors.append(f"The source {source.name} failed: {cause}{advice}")
        failures = source.failures + (not options.is_hurried)  # Searches must not put the schedule off.
        return {"error": cause, "failures": failures, "not_before": retry_after and time.time() + retry_after}

    def _record(self, source: Source, outcome: dict[str, str | float | None]) -> None:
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


def _taken_over(sources: Sources, source: Source, tree: Tree, parts: list[Part]) -> list[Source]:
    """Folders that were given before the one around them, and that this sync reads."""
    found = []
    for inner in sources.inside(source.path):
        if inner.origin == "path" and inner.id != source.id:
            prefix = id_within(source, inner.path)
            is_read = any(
                part.holds(source.id, prefix + "/" * bool(prefix and inner.type == "folder")) for part in parts
            )
            if is_read and tree.covers(prefix):
                found.append(inner)
    return found
