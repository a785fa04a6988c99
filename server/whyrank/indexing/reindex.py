"""Changing the model or the passage size. The old vectors answer until the last new one is made."""

import time

from whyrank.arguments import PASSAGE_TOKENS
from whyrank.errors import InvalidInputError, ModelError
from whyrank.indexing.backlog import POLL_SECONDS
from whyrank.indexing.erasure import erase_all_traces
from whyrank.indexing.models import Models, made_by, probe_of
from whyrank.indexing.resplitting import split_again
from whyrank.indexing.rounds import Rounds
from whyrank.indexing.vectors import keep_up
from whyrank.indexing.writer import rebuild_keywords
from whyrank.models.embedder import Embedder
from whyrank.models.spec import canonical_name
from whyrank.records import Progress
from whyrank.stores.catalog import Db, bump
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, all_spaces, count_queued, has_queued

MOST_REFUSED_SHARE = 0.01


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
            split_again(index, passage_tokens, progress)
        rebuild_keywords(index)
        space = _space_for(index, embedder)
        models.requested = None
        _fill_and_activate(index, space, embedder, progress)
        erase_all_traces(index)
        keep_up(index, space.id, is_idle=True)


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
                if is_done := not has_queued(db, space.id, None, rounds.set_aside(db)):
                    _check_few_are_refused(db, space, left)
                    db.execute("DELETE FROM spaces WHERE id != ?", (space.id,))
                    db.execute("UPDATE spaces SET is_active = 1")
                    bump(db, "vector")
            most = max(most, left)
            progress("embedding", most - left, most)
            if is_done:
                return
            if not rounds.embed(space, None, embedder):
                time.sleep(POLL_SECONDS)
            keep_up(index, space.id, is_idle=False)
    finally:
        rounds.release()
        embedder.runtime.rest()


def _check_few_are_refused(db: Db, space: Space, refused: int) -> None:
    """A few stay pending, as in an ingest. With many, the vectors that the index has are worth more."""
    (passages,) = db.execute("SELECT count(*) FROM passages").fetchone()
    if refused > max(1, MOST_REFUSED_SHARE * passages):
        raise ModelError(
            f"{space.model} gives no vector for {refused:,} of {passages:,} passages, so the index keeps the vectors "
            "that it had. The log names their documents."
        )
