"""Splitting stored documents again at another size, without their sources."""

import json

from whyrank.access import View
from whyrank.indexing.preparation import Prepared, prepare
from whyrank.indexing.writer import writing
from whyrank.records import Document, Progress
from whyrank.stores.catalog import Db, as_json, document_text
from whyrank.stores.index import Index
from whyrank.stores.selection import in_view
from whyrank.stores.sources import all_sources, parse_readers

DOCUMENTS_A_BATCH = 200


def copy_documents(index: Index, view: View, empty: Index, passage_tokens: int, progress: Progress) -> None:
    """Those in view, split at another size, under sources of the same ids. Their vectors are left to `reindex`."""
    visible = in_view(view)
    with index.catalog.read() as db:
        with empty.catalog.write() as copy:
            for source in db.execute("SELECT * FROM sources"):
                copy.execute(f"INSERT INTO sources VALUES ({', '.join('?' * len(source))})", source)
        ids = [id_ for (id_,) in db.execute(f"SELECT id FROM documents AS d WHERE {visible.text}", visible.parameters)]
        _put_again(db, ids, empty, passage_tokens, progress)


def split_again(index: Index, passage_tokens: int, progress: Progress) -> None:
    with writing(index) as batch:
        batch.db.execute("UPDATE state SET passage_tokens = ?", (passage_tokens,))
        ids = [id_ for (id_,) in batch.db.execute("SELECT id FROM documents")]
    _put_again(None, ids, index, passage_tokens, progress)


def _put_again(origin: Db | None, ids: list[int], index: Index, passage_tokens: int, progress: Progress) -> None:
    """Without an `origin`, each document is read from the index itself, in the transaction that replaces it."""
    for start in range(0, len(ids), DOCUMENTS_A_BATCH):
        with writing(index) as batch:
            some = ids[start : start + DOCUMENTS_A_BATCH]
            withheld = batch.db.execute("SELECT id FROM documents WHERE withheld").fetchall()
            for source, prepared in _prepared_again(origin or batch.db, some, passage_tokens):
                batch.put(source, prepared)
            batch.db.executemany("UPDATE documents SET withheld = 1 WHERE id = ? AND NOT withheld", withheld)
        progress("reading", min(start + DOCUMENTS_A_BATCH, len(ids)), len(ids))


def _prepared_again(db: Db, ids: list[int], passage_tokens: int) -> list[tuple[int, Prepared]]:
    sources, found = all_sources(db), []
    for row in db.execute(
        "SELECT d.*, a.readers FROM documents AS d JOIN audiences AS a ON a.id = d.audience"
        " WHERE d.id IN (SELECT value FROM json_each(?))",
        (as_json(ids),),
    ):
        document = Document(
            id=row["key"],
            text=document_text(db, row["id"]),
            title=row["given_title"],
            url=row["url"],
            modified=row["modified"],
            metadata=json.loads(row["metadata"]),
            readers=parse_readers(row["readers"]),
            format=row["format"],
            version=row["version"],
        )
        if isinstance(prepared := prepare(sources[row["source"]], document, passage_tokens), Prepared):
            found.append((row["source"], prepared))
    return found
