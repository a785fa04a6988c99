"""One sync: take a source's changes, list it in full if that is due, and sweep what is gone."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from whyrank.access import Part, with_folders
from whyrank.durations import parse_duration
from whyrank.indexing.writer import writing
from whyrank.protocol import Connector
from whyrank.records import Source
from whyrank.stores.catalog import as_json, integer_columns
from whyrank.stores.selection import in_scope
from whyrank.stores.sources import store_cursor, stored_cursor
from whyrank.sync.deletions import remove_vanished
from whyrank.sync.intake import Intake, Means
from whyrank.sync.options import SyncOptions

OVERDUE_SECONDS = 3600
"""After this long, even a sync that a search began goes on to list the source."""


class Sync:
    """The caller holds the source's lock."""

    def __init__(
        self, means: Means, source: Source, connector: Connector, parts: Sequence[Part], options: SyncOptions
    ) -> None:
        self._means, self._source, self._connector, self._options = means, source, connector, options
        self._catalog = means.index.catalog
        self._parts = tuple(Part(p.source, p.prefix) if options.drop_excluded else p for p in parts)
        self._scope = in_scope(self._parts)

    def run(self, has_changes: Callable[[], None]) -> bool:
        """Says whether nothing can have been missed. `has_changes` lets a search go on while a listing follows."""
        with self._catalog.read() as db:
            cursor = stored_cursor(db, self._source.id) if self._connector.can("changes") else None
        if cursor is None:
            self._list(0)
            return True
        intake = Intake(self._means, self._source, self._connector, self._options)
        try:
            intake.take(lambda: self._connector.changes(cursor))
        except BaseException:
            self._report(intake, intake.unchanged)
            raise
        documents, left_out = self._counts()
        last = intake.checkpoint
        is_behind = last and (last.cursor is None or last.may_have_missed or (last.count or 0) > documents + left_out)
        # Only a listing can show that a listing's failure is over.
        is_unproven = self._source.failures and self._listing_is_due(documents, is_hurried=False)
        is_needed = self._options.lists or is_behind or is_unproven
        if not is_needed and not self._listing_is_due(documents, is_hurried=self._options.is_hurried):
            self._report(intake, documents - intake.changed)
            # Without an earlier listing, this finished a first one that was interrupted.
            return self._connector.changes_are_complete or self._source.last_full_sync is None
        if not is_needed:
            has_changes()
        self._list(intake.changed)
        return True

    def _listing_is_due(self, documents: int, *, is_hurried: bool) -> bool:
        if self._connector.changes_are_complete:  # But its cursor has moved past what could not be read.
            with self._catalog.read() as db:
                reasons = db.execute("SELECT DISTINCT reason FROM skipped WHERE source = ?", (self._source.id,))
                return not is_hurried and any(self._means.extractor.could_now_read(reason) for (reason,) in reasons)
        given = self._connector.settings.full_every
        interval = parse_duration(given) if given else self._connector.seconds_between_listings(documents)
        if self._source.last_full_sync is None:
            return not interval
        return time.time() - self._source.last_full_sync >= max(interval, OVERDUE_SECONDS * is_hurried)

    def _list(self, counted_already: int) -> None:
        with self._catalog.read() as db:  # What arrives from now on survives the sweep.
            (before,) = integer_columns(db, ["id"], f"documents AS d WHERE {self._scope.text}", self._scope.parameters)
        intake = Intake(self._means, self._source, self._connector, self._options)
        # To go on from a checkpoint is to skip the sweep, which only a source that was empty can do without.
        intake.stores_checkpoints = not len(before)
        intake.may_remove = lambda key: any(part.holds(part.source, key) for part in self._parts)
        try:
            intake.take(self._connector.listing)
        finally:
            self._report(intake, intake.unchanged - counted_already)
        self._sweep(np.setdiff1d(before, np.asarray(intake.seen, np.int64)).tolist(), intake)
        with self._catalog.read() as db:
            keys = db.execute(f"SELECT key FROM skipped AS d WHERE {self._scope.text}", self._scope.parameters)
            outdated = [(self._source.id, key) for (key,) in keys if key not in intake.skipped]
        if outdated or intake.checkpoint:
            with self._catalog.write() as db:
                db.executemany("DELETE FROM skipped WHERE source = ? AND key = ?", outdated)
                if intake.checkpoint:
                    store_cursor(db, self._source.id, intake.checkpoint.cursor)

    def _sweep(self, absent: list[int], intake: Intake) -> None:
        """What is now left out on purpose goes at once, and what could not be looked at stays."""
        left_out, vanished, unread = [], [], []
        has_own_readers = bool(self._connector.settings.readers_origin)
        with self._catalog.read() as db:
            query = "SELECT id, key FROM documents WHERE id IN (SELECT value FROM json_each(?))"
            for id_, key in db.execute(query, (as_json(absent),)):
                names = with_folders(key) if self._connector.ids_are_paths else [key]
                above = [intake.skipped[name] for name in names if name in intake.skipped]
                if not above:
                    vanished.append(id_)
                elif not any(skipped.failed for skipped in above):
                    left_out.append(id_)
                elif has_own_readers:
                    unread.append(id_)
        if left_out or vanished or unread:
            with writing(self._means.index) as batch:
                batch.seal(self._source.id, unread)
                removed = remove_vanished(
                    batch, self._source.id, vanished, self._options.confirm_deletions, has_own_readers
                )
                self._options.report.removed += removed + batch.remove(left_out)

    def _counts(self) -> tuple[int, int]:
        with self._catalog.read() as db:
            documents, skipped = (
                db.execute(f"SELECT count(*) FROM {table} WHERE source = ?", (self._source.id,)).fetchone()[0]
                for table in ("documents", "skipped")
            )
        return documents, skipped

    def _report(self, intake: Intake, unchanged: int) -> None:
        self._options.report.unchanged += max(unchanged, 0)
        for skipped in intake.skipped.values():
            self._options.report.skip(skipped)
            if skipped.failed and skipped.id in self._options.urls:
                self._options.report.errors.append(f"Cannot add {skipped.id}: {skipped.reason}.")
