"""What a source says of its documents, compared with the catalog and written in batches."""

import json
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from sqlite3 import Row
from typing import Any

from whyrank.errors import ClosedError, SourceError
from whyrank.extraction.extractor import Extractor
from whyrank.fields import as_fields
from whyrank.indexing.batch import Batch
from whyrank.indexing.preparation import Prepared, cleaned, digest_of, prepare
from whyrank.indexing.writer import passage_tokens, writing
from whyrank.protocol import Connector
from whyrank.records import Checkpoint, Deleted, Document, Entry, File, Found, Skipped, Source
from whyrank.secrecy import Secrets
from whyrank.stores.catalog import Db
from whyrank.stores.index import Index
from whyrank.stores.sources import store_cursor, stored_cursor
from whyrank.sync.connections import guarded
from whyrank.sync.deletions import may_remove_unlisted, remove_vanished
from whyrank.sync.options import SyncOptions
from whyrank.text import single_line, whole

FIRST_BATCH_DOCUMENTS = 200
"""Few, so that the first answers and the first vectors come early."""
BATCH_DOCUMENTS = 2000
BATCH_CHARACTERS = 4_000_000
BATCH_SECONDS = 2.0
"""So that a slow source's documents show early, and an interruption costs little."""
LONGEST_REASON = 250
LAST_DATE = 253402214400  # 9999-12-31
FORGOTTEN = "forgotten; ingest it by name to bring it back"


@dataclass(frozen=True)
class Means:
    """What every intake works with."""

    index: Index
    extractor: Extractor
    secrets: Secrets


class Intake:
    """Without the source's lock, a document that another writer changes meanwhile is left to that writer."""

    def __init__(
        self, means: Means, source: Source, connector: Connector, options: SyncOptions, *, has_lock: bool = True
    ) -> None:
        self._means, self._source, self._connector, self._options = means, source, connector, options
        self._index, self._has_lock, self._extractor = means.index, has_lock, options.extractor or means.extractor
        self._started, self._has_own_readers = time.time(), bool(connector.settings.readers_origin)
        self._passage_tokens = passage_tokens(self._index)
        self._unread: dict[str, str] = {}
        self._extracting = deque[Future[Document | Skipped]]()
        self._batch: dict[str, Prepared | Skipped] = {}
        self._batch_limit, self._characters, self._batch_began = FIRST_BATCH_DOCUMENTS, 0, 0.0
        self.deleted: set[str] = set()
        self._digests_before: dict[str, bytes | None] = {}
        self._forgotten: set[str] = set()
        self._taken = 0
        self._cursor_to_store: Any = None
        self.stores_checkpoints = True
        self.may_remove: Callable[[str], bool] = lambda key: True
        """What one view leaves out, another may want."""
        self.checkpoint: Checkpoint | None = None
        self.seen = array("q")
        """The catalog's ids of the documents that the source still has."""
        self.skipped: dict[str, Skipped] = {}
        self.unchanged = self.changed = 0

    def take(self, items: Callable[[], Iterable[Found | Checkpoint]]) -> None:
        """If the source fails half way, what it gave until then is kept."""
        with self._index.catalog.lookups() as self._db:
            self._forgotten = self._read_forgotten(self._db)
            try:
                for item in guarded(self._means.secrets, items):
                    self._take(item)
                self._read_unread()
            except SourceError:
                self._finish()
                raise
            self._finish()

    def _take(self, item: Found | Checkpoint) -> None:
        self._give_way()
        if self._index.closing.is_set():
            raise ClosedError("whyrank closed during the sync. The next one goes on from here.")
        if isinstance(item, Checkpoint):
            self._read_unread()
            self._await_extraction(0)
            self.checkpoint = item
            self._cursor_to_store = item.cursor if self.stores_checkpoints else None
        elif not isinstance(getattr(item, "id", None), str) or not item.id or item.id != whole(item.id):
            raise SourceError(f"Its connector gave a {type(item).__name__} without a usable id.")
        elif isinstance(item, Deleted):
            self._stored(item.id)
            self._batch.pop(item.id, None)
            self.deleted.add(item.id)
        elif isinstance(item, Skipped):
            self._skip(item)
        else:
            self._take_document(item)
        if self._batch or self._cursor_to_store is not None:
            self._batch_began = self._batch_began or time.monotonic()
            is_full = len(self._batch) >= self._batch_limit or self._characters >= BATCH_CHARACTERS
            if is_full or time.monotonic() - self._batch_began > BATCH_SECONDS:
                self._write()

    def _give_way(self) -> None:
        if self._has_lock:  # Otherwise a search is waiting for this very work.
            self._index.right_of_way.give()

    def _take_document(self, item: Entry | Document | File) -> None:
        if item.id in self._forgotten:
            return self._skip(Skipped(item.id, FORGOTTEN))
        self.deleted.discard(item.id)
        if stored := self._stored(item.id):
            self.seen.append(stored["id"])
        if isinstance(item, Document):
            if not self._unread:
                self._taken += 1
                self._options.progress("reading", self._taken, 0)
            return self._put(item, stored)
        if item.version and stored and stored["version"] == item.version:
            self.unchanged += 1
        elif item.version and (before := self._skipped_before(item.id)) and self._still_holds(before, item.version):
            self._skip(before)
        elif isinstance(item, Entry):
            self._unread[item.id] = item.version
        elif isinstance(extracted := self._extractor.start(item), Future):
            self._extracting.append(extracted)
            self._await_extraction(self._extractor.ahead)
        else:
            self._extracted(extracted)
        return None

    def _read_unread(self) -> None:
        ids, secrets = list(self._unread), self._means.secrets
        for done, item in enumerate(guarded(secrets, lambda: self._connector.read_many(ids) if ids else ()), 1):
            if isinstance(item, Entry):
                self.unchanged += 1
            elif isinstance(item, Deleted) or item.version or (isinstance(item, Skipped) and item.failed):
                self._take(item)
            else:
                self._take(replace(item, version=self._unread.get(item.id, "")))
            self._options.progress("reading", done, len(ids))
        self._unread.clear()

    def read_again(self, ids: list[str]) -> None:
        self.take(lambda: (Entry(id_, "") for id_ in ids))

    def _await_extraction(self, most_left: int) -> None:
        while self._extracting and (len(self._extracting) > most_left or self._extracting[0].done()):
            self._extracted(self._extracting.popleft().result())

    def _extracted(self, item: Document | Skipped) -> None:
        if isinstance(item, Skipped):
            self._skip(item)
        else:
            self._put(item, self._stored(item.id))

    def _put(self, given: Document, stored: Row | None) -> None:
        prepared: Prepared | Skipped
        try:
            document = self._fit_to_store(given)
            if stored and document.id not in self._batch and _is_as_stored(document, stored):
                self.unchanged += 1
                return
            prepared = prepare(self._source, document, self._passage_tokens)
        except Exception as error:  # One bad document never ends a run.
            prepared = Skipped(given.id, f"unreadable ({type(error).__name__}: {error})", failed=True)
        if isinstance(prepared, Skipped):
            self._skip(prepared)
        else:
            self.skipped.pop(given.id, None)
            self._batch[given.id] = prepared
            self._characters += len(given.text)

    def _fit_to_store(self, document: Document) -> Document:
        hide = self._means.secrets.hide_in_document
        return cleaned(
            replace(
                document,
                text=hide(document.text),
                title=hide(document.title),
                url=hide(document.url and whole(document.url)),
                metadata=hide(as_fields(document.metadata)),
                modified=document.modified and min(max(document.modified, 0), LAST_DATE),
            )
        )

    def _skip(self, skipped: Skipped) -> None:
        if skipped.failed:
            reason = whole(single_line(self._means.secrets.hide(skipped.reason)))[:LONGEST_REASON]
            skipped = Skipped(skipped.id, reason, failed=True)
        self.skipped[skipped.id] = skipped
        if stored := self._stored(skipped.id):
            self.seen.append(stored["id"])
        is_known = self._skipped_before(skipped.id) == replace(skipped, failed=False)
        if not is_known or (stored and not skipped.failed and self.may_remove(skipped.id)) or skipped.id in self._batch:
            self._batch[skipped.id] = skipped

    def _still_holds(self, before: Skipped, version: str) -> bool:
        return before.version == version and not self._extractor.could_now_read(before.reason)

    def _stored(self, key: str) -> Row | None:
        stored = _stored(self._db, self._source.id, key)
        if not self._has_lock:
            self._digests_before.setdefault(key, stored["digest"] if stored else None)
        return stored

    def _skipped_before(self, key: str) -> Skipped | None:
        query = "SELECT reason, version FROM skipped WHERE source = ? AND key = ?"
        rows = self._db.execute(query, (self._source.id, key)).fetchall()
        return Skipped(key, rows[0]["reason"], version=rows[0]["version"]) if rows else None

    def _finish(self) -> None:
        self._await_extraction(0)
        if self._cursor_to_store == stored_cursor(self._db, self._source.id):
            self._cursor_to_store = None
        if self._batch or self.deleted or self._cursor_to_store is not None:
            self._write(is_last=True)

    def _write(self, *, is_last: bool = False) -> None:
        """Deletions wait as long as they can, so that they are judged together and moved text keeps its vectors."""
        source, report = self._source.id, self._options.report
        outcomes, removed = [], 0
        with writing(self._index, self._started) as batch:
            db = batch.db
            if not db.execute("SELECT 1 FROM sources WHERE id = ?", (source,)).fetchone():
                return
            forgotten = self._read_forgotten(db)
            for key, item in self._batch.items():
                self._give_way()
                if not self._may_write(db, key):
                    continue
                if isinstance(item, Skipped):
                    db.execute(
                        "INSERT OR REPLACE INTO skipped VALUES (?, ?, ?, ?)", (source, key, item.version, item.reason)
                    )
                    removed += 0 if item.failed or not self.may_remove(key) else batch.remove(self._ids(db, [key]))
                    if item.failed and self._has_own_readers:
                        batch.seal(source, self._ids(db, [key]))
                elif key not in forgotten:
                    db.execute("DELETE FROM skipped WHERE source = ? AND key = ?", (source, key))
                    outcomes.append(batch.put(source, item))
            if is_last or self._cursor_to_store is not None:
                removed += self._remove_deleted(batch)
            if self._cursor_to_store is not None:
                store_cursor(db, source, self._cursor_to_store)
        self._batch, self._characters, self._batch_began, self._cursor_to_store = {}, 0, 0.0, None
        self._batch_limit = BATCH_DOCUMENTS
        self.unchanged += outcomes.count("unchanged")
        self.changed += len(changed := [outcome for outcome in outcomes if outcome != "unchanged"])
        report.count(changed)
        report.removed += removed
        self._options.after_batch()

    def _remove_deleted(self, batch: Batch) -> int:
        if not self._has_lock and not may_remove_unlisted(batch.db, self._source.id, len(self.deleted)):
            return 0
        keys, self.deleted = [key for key in self.deleted if self._may_write(batch.db, key)], set()
        batch.db.executemany(
            "DELETE FROM skipped WHERE source = ? AND key = ?", [(self._source.id, key) for key in keys]
        )
        ids, is_confirmed = self._ids(batch.db, keys), self._options.confirm_deletions
        return remove_vanished(batch, self._source.id, ids, is_confirmed, self._has_own_readers)

    def _may_write(self, db: Db, key: str) -> bool:
        if self._has_lock:
            return True
        stored = _stored(db, self._source.id, key)
        return self._digests_before.get(key) == (stored and stored["digest"])

    def _ids(self, db: Db, keys: list[str]) -> list[int]:
        return [stored["id"] for key in keys if (stored := _stored(db, self._source.id, key))]

    def _read_forgotten(self, db: Db) -> set[str]:
        return {key for (key,) in db.execute("SELECT key FROM forgotten WHERE source = ?", (self._source.id,))}


def _is_as_stored(document: Document, stored: Row) -> bool:
    """The readers are in the digest, but sealing changes them without it."""
    if stored["withheld"] or stored["version"] != document.version:
        return False
    return (stored["digest"], stored["readers"]) == (digest_of(document), json.dumps(document.readers))


def _stored(db: Db, source: int, key: str) -> Row | None:
    query = (
        "SELECT id, version, digest, withheld, (SELECT readers FROM audiences WHERE id = audience) AS readers"
        " FROM documents WHERE source = ? AND key = ?"
    )
    rows: list[Row] = db.execute(query, (source, key)).fetchall()
    return rows[0] if rows else None
