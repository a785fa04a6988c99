"""A write commits to the catalog and is then applied to the keyword index. Applying it twice does no harm."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from whyrank.analysis.terms import ANALYSIS_VERSION, heading_terms, index_terms
from whyrank.chunking.passages import DEFAULT_PASSAGE_TOKENS
from whyrank.errors import ClosedError, DamagedError
from whyrank.indexing.batch import Batch
from whyrank.stores.catalog import Db, State, as_json, bump, read_state
from whyrank.stores.faults import storage_error
from whyrank.stores.index import Index
from whyrank.stores.keywords import KeywordRow

LEAST_DEAD_PASSAGES = 1000
SMALL_WRITE = 100
"""In passages. A search may be waiting for one, so it gives way to none."""


@contextmanager
def writing(index: Index, priority: float | None = None) -> Iterator[Batch]:
    """Vectors are made in order of `priority`, highest first. By default the latest write goes first."""
    with index.lock("write"), index.writing_here:
        with index.catalog.write() as db:
            db.execute("UPDATE state SET passage_tokens = ? WHERE passage_tokens IS NULL", (DEFAULT_PASSAGE_TOKENS,))
            batch = Batch(db, time.time() if priority is None else priority)
            yield batch
            batch.finish()
        flush_keywords(index)


def passage_tokens(index: Index) -> int:
    with index.catalog.read() as db:
        return read_state(db).passage_tokens or DEFAULT_PASSAGE_TOKENS


def keywords_are_behind(state: State) -> bool:
    return state.has_queued_keywords or state.analysis != ANALYSIS_VERSION


def catch_up_keywords(index: Index, state: State) -> bool:
    """Finish what a dead process left, and say whether there was any. A live writer is left to its own work."""
    if not keywords_are_behind(state) or (state.analysis == ANALYSIS_VERSION and index.is_locked("write")):
        return False
    with index.lock("write"):
        flush_keywords(index)
    return True


def rebuild_keywords(index: Index) -> None:
    """Searches go on with the old index meanwhile."""
    with index.lock("write"):
        flush_keywords(index, rebuild=True)


def mend_keywords(index: Index) -> None:
    with index.lock("write"):
        index.mend_keywords()
        flush_keywords(index)


def drop_dead_terms(index: Index) -> None:
    """Index anew the segments that hold deleted passages. Their terms and positions would give the text back."""
    with index.lock("write"):
        index.mend_keywords()
        flush_keywords(index)
        try:
            if passages := index.keywords.beside_deleted():
                with index.catalog.read() as db:
                    _commit(index, passages, _until_closing(index, _rows(index, db, passages)))
                with index.catalog.write() as db:
                    bump(db, "keyword")
        finally:  # Half a segment would keep a full disk full.
            index.keywords.drop_strays()


def flush_keywords(index: Index, *, rebuild: bool = False) -> None:
    """The caller holds the write lock."""
    try:
        _flush(index, rebuild)
    except DamagedError:
        index.mend_keywords()
        _flush(index, rebuild)


def _flush(index: Index, rebuild: bool) -> None:
    with index.catalog.read() as db:
        state = read_state(db)
        if not keywords_are_behind(state) and not rebuild:
            return
        queued = [passage for (passage,) in db.execute("SELECT DISTINCT passage FROM keyword_queue")]
        is_whole = rebuild or state.analysis != ANALYSIS_VERSION or _is_mostly_dead(index, db, len(queued))
        _commit(index, None if is_whole else queued, _rows(index, db, None if is_whole else queued))
    with index.catalog.write() as db:
        db.execute("DELETE FROM keyword_queue")  # Only the holder of the write lock adds to it.
        db.execute("UPDATE state SET analysis = ?", (ANALYSIS_VERSION,))
        bump(db, "keyword")
    index.catalog.release_free_pages()


def _commit(index: Index, removed: list[int] | None, rows: Iterator[KeywordRow]) -> None:
    try:
        index.keywords.commit(removed, rows)
    except ValueError as error:
        raise storage_error("the keyword index", error) from error


def _until_closing(index: Index, rows: Iterator[KeywordRow]) -> Iterator[KeywordRow]:
    for row in rows:
        if index.closing.is_set():
            raise ClosedError("whyrank closed while deleted text was being erased.")
        yield row


def _is_mostly_dead(index: Index, db: Db, queued: int) -> bool:
    """Tantivy drops deleted passages only when it merges, which a large segment may never do."""
    reader = index.keywords.reader()
    if reader.counted_passages - reader.live_passages + queued < max(LEAST_DEAD_PASSAGES, reader.live_passages // 3):
        return False
    (live,) = db.execute("SELECT count(*) FROM passages").fetchone()
    return bool(reader.counted_passages - live > max(LEAST_DEAD_PASSAGES, live // 2))


def _rows(index: Index, db: Db, passages: list[int] | None) -> Iterator[KeywordRow]:
    condition = "" if passages is None else "WHERE p.id IN (SELECT value FROM json_each(?))"
    rows = db.execute(
        "SELECT p.id, p.document, p.source, d.audience, d.language, p.title, d.key, p.context, p.text"
        f" FROM passages AS p JOIN documents AS d ON d.id = p.document {condition} ORDER BY p.id",
        () if passages is None else (as_json(passages),),
    )
    for done, (passage, document, source, audience, language, title, *texts) in enumerate(rows):
        if done > SMALL_WRITE:
            index.right_of_way.give()
        terms = index_terms("\n".join(texts), language) + heading_terms(title)
        yield KeywordRow(passage, document, source, audience, language, terms)
