"""One sync: list a source, read what changed, and sweep what is gone."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from whyrank.access import Part, with_folders
from whyrank.errors import ClosedError
from whyrank.extraction import extract
from whyrank.indexing.preparation import Prepared, prepare
from whyrank.indexing.writer import passage_tokens, writing
from whyrank.protocol import Connector
from whyrank.records import Document, Entry, File, Progress, Skipped, Source, no_progress
from whyrank.stores.catalog import Db, as_json, bump
from whyrank.stores.index import Index
from whyrank.stores.jobs import Report
from whyrank.stores.selection import in_scope

FIRST_BATCH_DOCUMENTS = 200
"""Few, so that the first answers and the first vectors come early."""
BATCH_DOCUMENTS = 2000
BATCH_CHARACTERS = 4_000_000
FEWEST_WITHHELD = 20
FORGOTTEN = "forgotten; ingest it by name to bring it back"

log = logging.getLogger(__name__)


@dataclass
class SyncOptions:
    report: Report = field(default_factory=Report)
    progress: Progress = no_progress
    after_batch: Callable[[], None] = lambda: None
    confirm_deletions: bool = False
    starts_embedding: bool = True
    drop_excluded: bool = False
    """Otherwise what a part excludes is only left alone, since another view may want it."""


class _Known(NamedTuple):
    id: int
    version: str


class Sync:
    """The caller holds the source's lock, so nothing else adds to the source meanwhile."""

    def __init__(self, index: Index, source: Source, connector: Connector, options: SyncOptions) -> None:
        self._index, self._source, self._connector, self._options = index, source, connector, options
        self._report = options.report
        self._started = time.time()
        self._passage_tokens = passage_tokens(index)
        self._skipped: dict[str, tuple[Skipped, str]] = {}

    def run(self, parts: Sequence[Part]) -> None:
        scope = in_scope(tuple(Part(p.source, p.prefix) if self._options.drop_excluded else p for p in parts))
        with self._index.catalog.read() as db:
            rows = db.execute(f"SELECT key, id, version FROM documents AS d WHERE {scope.text}", scope.parameters)
            known = {key: _Known(id_, version) for key, id_, version in rows}
            rows = db.execute(f"SELECT key, version, reason FROM skipped AS d WHERE {scope.text}", scope.parameters)
            skipped_before = {key: (version, reason) for key, version, reason in rows}
            forgotten = self._forgotten(db)

        listed: dict[str, Entry | Skipped] = {}
        for item in (item for part in parts for item in self._connector.list(part.prefix, part.exclusion)):
            self._stop_if_closing()
            if not isinstance(listed.get(item.id), Entry):  # One part may exclude what another holds.
                listed[item.id] = item
        changed = []
        for key, item in listed.items():
            if isinstance(item, Skipped):
                self._skip(item)
            elif key in forgotten:
                self._skip(Skipped(key, FORGOTTEN))
            elif item.version and key in known and known[key].version == item.version:
                self._report.unchanged += 1
            elif item.version and key in skipped_before and skipped_before[key][0] == item.version:
                self._skip(Skipped(key, skipped_before[key][1]), item.version)
            else:
                changed.append(item)

        self._read_all(changed)
        present = {key for key, item in listed.items() if isinstance(item, Entry) and key not in self._skipped}
        self._sweep({key: document.id for key, document in known.items() if key not in present})
        self._record_skipped(skipped_before)

    def _read_all(self, entries: list[Entry]) -> None:
        batch: list[Prepared] = []
        characters, size = 0, FIRST_BATCH_DOCUMENTS
        for done, entry in enumerate(entries, 1):
            self._stop_if_closing()
            prepared = self._read(entry)
            if isinstance(prepared, Skipped):
                self._skip(prepared, "" if prepared.failed else entry.version)
            else:
                batch.append(prepared)
                characters += len(prepared.document.text)
            self._options.progress("reading", done, len(entries))
            if batch and (characters >= BATCH_CHARACTERS or len(batch) >= size or done == len(entries)):
                self._write(batch)
                batch, characters, size = [], 0, BATCH_DOCUMENTS

    def _read(self, entry: Entry) -> Prepared | Skipped:
        try:
            item = self._connector.read(entry)
            if isinstance(item, File):
                item = extract(item)
            if isinstance(item, Document):
                return prepare(self._source, item, entry.version, self._passage_tokens)
            return item
        except Exception as error:  # One bad document never ends a run.
            log.debug("Reading %s failed.", entry.id, exc_info=True)
            return Skipped(entry.id, f"unreadable ({type(error).__name__}: {str(error)[:100]})", failed=True)

    def _write(self, documents: list[Prepared]) -> None:
        with writing(self._index, self._started) as batch:
            forgotten = self._forgotten(batch.db)
            outcomes = [batch.put(self._source.id, p) for p in documents if p.document.id not in forgotten]
        self._report.count(outcomes)
        self._options.after_batch()

    def _sweep(self, absent: dict[str, int]) -> None:
        """What is now left out on purpose goes at once. What merely vanished may be a mount that is down."""
        left_out, vanished = [], []
        for key, document in absent.items():
            skipped = next((self._skipped[id_][0] for id_ in with_folders(key) if id_ in self._skipped), None)
            if skipped is None:
                vanished.append(document)
            elif not skipped.failed:
                left_out.append(document)
        if not left_out and not vanished:
            return
        with writing(self._index) as batch:
            if not self._options.confirm_deletions:
                vanished = self._without_withheld(batch.db, vanished)
            self._report.removed += batch.remove(left_out + vanished)
            bump(batch.db, "source")

    def _without_withheld(self, db: Db, vanished: list[int]) -> list[int]:
        """What was withheld before stays so, and does not hold up the ordinary deletions that come later."""
        trusted = "FROM documents WHERE NOT withheld AND"
        rows = db.execute(f"SELECT id {trusted} id IN (SELECT value FROM json_each(?))", (as_json(vanished),))
        vanished = [id_ for (id_,) in rows]
        if len(vanished) < FEWEST_WITHHELD:
            return vanished
        (total,) = db.execute(f"SELECT count(*) {trusted} source = ?", (self._source.id,)).fetchone()
        if 2 * len(vanished) <= total:
            return vanished
        withhold = "UPDATE documents SET withheld = 1, version = '' WHERE id IN (SELECT value FROM json_each(?))"
        db.execute(withhold, (as_json(vanished),))
        return []

    def _record_skipped(self, before: dict[str, tuple[str, str]]) -> None:
        now = {key: (version, skipped.reason) for key, (skipped, version) in self._skipped.items()}
        if now != before:
            source = self._source.id
            with self._index.catalog.write() as db:
                db.executemany("DELETE FROM skipped WHERE source = ? AND key = ?", [(source, key) for key in before])
                rows = [(source, key, *why) for key, why in now.items()]
                db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?, ?)", rows)

    def _skip(self, skipped: Skipped, version: str = "") -> None:
        self._skipped[skipped.id] = (skipped, version)
        self._report.skip(skipped)

    def _forgotten(self, db: Db) -> set[str]:
        return {key for (key,) in db.execute("SELECT key FROM forgotten WHERE source = ?", (self._source.id,))}

    def _stop_if_closing(self) -> None:
        if self._index.closing.is_set():
            raise ClosedError("whyrank closed during the sync. The next one goes on from here.")
