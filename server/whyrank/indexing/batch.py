"""Changes to documents within one catalog transaction, each queued for both indexes."""

import json
import time
from collections.abc import Iterable

from whyrank.filetypes import type_of
from whyrank.filters import Value, format_instant
from whyrank.indexing.preparation import Prepared, vector_digest
from whyrank.records import Metadata, Outcome, Passage
from whyrank.stores.catalog import Db, as_json, bump


class Batch:
    def __init__(self, db: Db, priority: float) -> None:
        self.db = db
        self._priority = priority
        self._vacated_slots: set[int] = set()
        self._vacated_audiences: set[int] = set()
        self._audiences: dict[tuple[int, tuple[str, ...] | None], int] = {}
        self._has_changes = False

    def put(self, source: int, prepared: Prepared) -> Outcome:
        db, document = self.db, prepared.document
        stored = db.execute(
            "SELECT id, digest, language, audience, modified, withheld FROM documents WHERE source = ? AND key = ?",
            (source, document.id),
        ).fetchone()
        is_unchanged = stored is not None and stored["digest"] == prepared.digest
        stated = Value.of_field(str(document.metadata.get("modified"))).instant
        fallback = stored["modified"] if is_unchanged else time.time()
        modified = next(moment for moment in (stated, document.modified, fallback) if moment is not None)
        audience = self._audience(source, document.readers)
        columns = {
            "version": document.version,
            "digest": prepared.digest,
            "title": prepared.title,
            "given_title": document.title,
            "url": document.url,
            "modified": modified,
            "metadata": json.dumps(document.metadata),
            "audience": audience,
            "format": document.format,
            "language": prepared.language,
            "withheld": 0,
        }
        (row,) = db.execute(
            f"INSERT INTO documents (source, key, {', '.join(columns)}) VALUES (?, ?{', ?' * len(columns)})"
            f" ON CONFLICT DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)} RETURNING id",
            (source, document.id, *columns.values()),
        ).fetchone()
        built_in = {"path": document.id, "title": prepared.title, "type": type_of(document.id) or None}
        self._put_fields(row, {**built_in, **document.metadata, "modified": format_instant(modified)})
        may_keep = stored is not None and (stored["language"], stored["audience"]) == (prepared.language, audience)
        self._put_passages(source, row, prepared, may_keep=may_keep)
        if stored and stored["audience"] != audience:
            self._vacated_audiences.add(stored["audience"])
        if stored and stored["withheld"]:
            bump(db, "source")
        self._has_changes = True
        return "unchanged" if is_unchanged else "updated" if stored else "added"

    def remove(self, documents: Iterable[int]) -> int:
        """Returns how many there were."""
        ids = as_json(documents)
        rows = self.db.execute("SELECT id FROM passages WHERE document IN (SELECT value FROM json_each(?))", (ids,))
        self._remove_passages([passage for (passage,) in rows])
        removal = "DELETE FROM documents WHERE id IN (SELECT value FROM json_each(?)) RETURNING audience"
        audiences = [audience for (audience,) in self.db.execute(removal, (ids,))]
        self._vacated_audiences.update(audiences)
        self._has_changes |= bool(audiences)
        return len(audiences)

    def seal(self, source: int, documents: Iterable[int]) -> None:
        """Leave them to the owner until they are next read, since their readers are no longer known."""
        rows = self.db.execute(
            "SELECT d.id, audience FROM documents AS d JOIN audiences AS a ON a.id = audience"
            " WHERE d.id IN (SELECT value FROM json_each(?)) AND readers != '[]'",
            (as_json(documents),),
        ).fetchall()
        if rows:
            ids, among = as_json(id_ for id_, _ in rows), "IN (SELECT value FROM json_each(?))"
            sealing = f"UPDATE documents SET audience = ?, version = '' WHERE id {among}"
            self.db.execute(sealing, (self._audience(source, ()), ids))
            self.db.execute(
                f"INSERT INTO keyword_queue (passage) SELECT id FROM passages WHERE document {among}", (ids,)
            )
            self._vacated_audiences.update(audience for _, audience in rows)
            self._has_changes = True

    def remove_source(self, source: int) -> int:
        removed = self.remove(id_ for (id_,) in self.db.execute("SELECT id FROM documents WHERE source = ?", (source,)))
        self.db.execute("DELETE FROM sources WHERE id = ?", (source,))
        bump(self.db, "source")
        return removed

    def finish(self) -> None:
        """Slots are given up last, so that text which only moved within the batch keeps its vector."""
        if self._vacated_slots:
            unused = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM passages WHERE slot = value)"
            slots = (as_json(self._vacated_slots),)
            self.db.execute(f"UPDATE slots SET digest = NULL, is_wiped = 0 WHERE slot IN ({unused})", slots)
            self.db.execute(f"DELETE FROM vector_queue WHERE slot IN ({unused})", slots)
            bump(self.db, "removal")
        if self._vacated_audiences:
            self.db.execute(
                "DELETE FROM audiences WHERE id IN (SELECT value FROM json_each(?))"
                " AND NOT EXISTS (SELECT 1 FROM documents WHERE audience = audiences.id)",
                (as_json(self._vacated_audiences),),
            )
        if self._has_changes:
            bump(self.db, "document")

    def _audience(self, source: int, readers: tuple[str, ...] | None) -> int:
        key = (source, None if readers is None else tuple(readers))
        if key not in self._audiences:
            values = (source, json.dumps(key[1]))
            row = self.db.execute("SELECT id FROM audiences WHERE source = ? AND readers = ?", values).fetchone()
            if not row:
                row = self.db.execute("INSERT INTO audiences VALUES (NULL, ?, ?) RETURNING id", values).fetchone()
                names = [(row[0], reader) for reader in set(readers or ()) if reader.isprintable()]
                self.db.executemany("INSERT INTO readers VALUES (?, ?)", names)
            self._audiences[key] = row[0]
        return self._audiences[key]

    def _put_fields(self, document: int, fields: Metadata) -> None:
        self.db.execute("DELETE FROM fields WHERE document = ?", (document,))
        rows = []
        for name, given in fields.items():
            for item in given if isinstance(given, list) else [] if given is None else [given]:
                value = Value.of_field(item)
                rows.append((document, name, value.text, value.number, value.instant, not isinstance(item, str)))
        self.db.executemany("INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _put_passages(self, source: int, document: int, prepared: Prepared, *, may_keep: bool) -> None:
        """A passage that would be indexed just as it is stays in both indexes, and only its place is updated."""
        fresh, outdated = dict(prepared.passages), []
        stored = self.db.execute("SELECT id, public_id, context FROM passages WHERE document = ?", (document,))
        for id_, public_id, context in stored.fetchall():
            if may_keep and public_id in fresh and fresh[public_id].context == context:
                kept = fresh.pop(public_id)
                self.db.execute(
                    "UPDATE passages SET start = ?, first_line = ?, last_line = ?, title = ?, text = ? WHERE id = ?",
                    (kept.start, kept.first_line, kept.last_line, kept.title, kept.text, id_),
                )
            else:
                outdated.append(id_)
        self._remove_passages(outdated)
        for public_id, new in fresh.items():
            place = (self._slot_for(new, prepared.writer), new.start, new.first_line, new.last_line)
            added = self.db.execute(
                "INSERT INTO passages (public_id, document, source, slot, start, first_line, last_line, title, context,"
                " text) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (public_id, document, source, *place, new.title, new.context, new.text),
            )
            self.db.execute("INSERT INTO keyword_queue (passage) VALUES (?)", (added.lastrowid,))

    def _remove_passages(self, passages: list[int]) -> None:
        if passages:
            ids = (as_json(passages),)
            self.db.execute("INSERT INTO keyword_queue (passage) SELECT value FROM json_each(?)", ids)
            rows = self.db.execute(
                "DELETE FROM passages WHERE id IN (SELECT value FROM json_each(?)) RETURNING slot", ids
            )
            self._vacated_slots.update(slot for (slot,) in rows)

    def _slot_for(self, passage: Passage, writer: str) -> int:
        digest = vector_digest(passage, writer)
        if known := self.db.execute("SELECT slot FROM slots WHERE digest = ?", (digest,)).fetchone():
            return int(known[0])
        (slot,) = self.db.execute(
            "SELECT coalesce("
            " (SELECT min(slot) FROM slots INDEXED BY slots_unused WHERE digest IS NULL AND is_wiped = 1),"
            " (SELECT max(slot) + 1 FROM slots), 0)"
        ).fetchone()
        self.db.execute("INSERT OR REPLACE INTO slots (slot, digest) VALUES (?, ?)", (slot, digest))
        self.db.execute("INSERT INTO vector_queue SELECT id, ?, ? FROM spaces", (slot, self._priority))
        return int(slot)
