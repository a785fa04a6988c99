"""Changing the model or the passage size. The old vectors answer until the last new one is made."""

import json
import time

from whyrank.access import View
from whyrank.arguments import PASSAGE_TOKENS
from whyrank.errors import InvalidInputError, ModelError
from whyrank.indexing.backlog import POLL_SECONDS
from whyrank.indexing.erasure import erase_all_traces
from whyrank.indexing.models import Models, made_by, probe_of
from whyrank.indexing.preparation import Prepared, prepare
from whyrank.indexing.rounds import REFUSED, Rounds
from whyrank.indexing.vectors import keep_up
from whyrank.indexing.writer import rebuild_keywords, writing
from whyrank.models.embedder import Embedder
from whyrank.models.spec import canonical_name
from whyrank.records import Document, Progress
from whyrank.stores.catalog import Db, as_json, bump
from whyrank.stores.index import Index
from whyrank.stores.selection import in_view
from whyrank.stores.sources import all_sources, parse_readers
from whyrank.stores.spaces import Space, all_spaces, count_queued, has_queued

DOCUMENTS_A_BATCH = 200


def reindex(index: Index, models: Models, model: str | None, passage_tokens: int | None, progress: Progress) -> None:
    """Without a model, an interrupted change is finished. Vectors that the same model made are kept."""
    if passage_tokens is not None and passage_tokens not in PASSAGE_TOKENS:
        raise InvalidInputError(f"The passage size must be {PASSAGE_TOKENS[0]} to {PASSAGE_TOKENS[-1]} tokens.")
    if index.is_locked("reindex"):
        raise InvalidInputError("Another process is reindexing this index. Wait for it, or end it and run this again.")
    with index.lock("reindex"):
        with index.catalog.read() as db:
            name = canonical_name(model) if model else models.name_for(all_spaces(db)[-1])
        loading = models.start(name)
        while not (embedder := loading.get(POLL_SECONDS)):
            progress("model", 0, 0)
        if passage_tokens:
            _split_again(index, passage_tokens, progress)
        rebuild_keywords(index)
        space = _space_for(index, embedder)
        models.requested = None
        _fill_and_activate(index, space, embedder, progress)
        erase_all_traces(index)
        keep_up(index, space.id, is_idle=True)


def copy_documents(index: Index, view: View, empty: Index, passage_tokens: int, progress: Progress) -> None:
    """Those in view, split at another size, under sources of the same ids. Their vectors are left to `reindex`."""
    visible = in_view(view)
    with index.catalog.read() as db:
        with empty.catalog.write() as copy:
            for source in db.execute("SELECT * FROM sources"):
                copy.execute(f"INSERT INTO sources VALUES ({', '.join('?' * len(source))})", source)
        ids = [id_ for (id_,) in db.execute(f"SELECT id FROM documents AS d WHERE {visible.text}", visible.parameters)]
        _put_again(db, ids, empty, passage_tokens, progress)


def _space_for(index: Index, embedder: Embedder) -> Space:
    with index.lock("vectors"), index.catalog.write() as db:
        name = embedder.spec.name
        space = next((space for space in all_spaces(db) if space.model == name and made_by(space, embedder)), None)
        db.execute("DELETE FROM spaces WHERE NOT is_active AND id != ?", (space.id if space else 0,))
        if space:
            return space
        new = db.execute("INSERT INTO spaces (is_active, model, probe) VALUES (0, ?, ?)", (name, probe_of(embedder)))
        db.execute("INSERT INTO vector_queue SELECT ?, slot, 0 FROM slots WHERE digest IS NOT NULL", (new.lastrowid,))
        return all_spaces(db)[-1]


def _fill_and_activate(index: Index, space: Space, embedder: Embedder, progress: Progress) -> None:
    rounds, most = Rounds(index), 0
    try:
        while True:
            with index.catalog.write() as db:
                left = count_queued(db, space.id, None)
                if not left:
                    db.execute("DELETE FROM spaces WHERE id != ?", (space.id,))
                    db.execute("UPDATE spaces SET is_active = 1")
                    bump(db, "vector")
                elif not has_queued(db, space.id, None, rounds.set_aside(db)):
                    raise ModelError(REFUSED)
            most = max(most, left)
            progress("embedding", most - left, most)
            if not left:
                return
            if not rounds.embed(space, None, embedder):
                time.sleep(POLL_SECONDS)
            keep_up(index, space.id, is_idle=False)
    finally:
        rounds.release()
        embedder.runtime.rest()


def _split_again(index: Index, passage_tokens: int, progress: Progress) -> None:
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
        texts = db.execute("SELECT text FROM passages WHERE document = ? ORDER BY start", (row["id"],))
        document = Document(
            id=row["key"],
            text="".join(text for (text,) in texts),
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
