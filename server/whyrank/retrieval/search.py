"""A search from top to bottom. The trace that it leaves is what `explain_ranking` shows."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from whyrank.access import View
from whyrank.arguments import SearchArguments
from whyrank.errors import ModelError
from whyrank.filters import parse_condition
from whyrank.fusion import Fused
from whyrank.indexing.models import Models
from whyrank.indexing.vectors import restore_copy
from whyrank.indexing.writer import catch_up_keywords
from whyrank.models.embedder import Embedder
from whyrank.replies import SearchReply, counted
from whyrank.retrieval.hints import no_match_hint
from whyrank.retrieval.hits import build_reply
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.lookup import check_fields, only_sources
from whyrank.retrieval.match import judge_match
from whyrank.retrieval.ranking import Choice, Ranking, choose
from whyrank.retrieval.snapshot import Selection, Snapshot, Snapshots
from whyrank.retrieval.vector_list import VectorList
from whyrank.stores.catalog import Db, read_state
from whyrank.stores.index import Index

DEPTH = 100
"""Candidates from each list."""
GREATEST_DEPTH = 25_600


@dataclass(frozen=True)
class Trace:
    keyword: KeywordList
    allowed: Selection
    depth: int
    ranking: Ranking
    fused: list[Fused]
    choice: Choice
    reply: SearchReply


class Searcher:
    def __init__(self, index: Index, models: Models) -> None:
        self._index, self._models = index, models
        self._snapshots = Snapshots(index)
        self._beside = ThreadPoolExecutor(thread_name_prefix="whyrank-search")
        self._checked: Snapshot | None = None

    @contextmanager
    def reading(self) -> Iterator[tuple[Db, Snapshot]]:
        """One picture of the index, after mending what a crash or a lost file left."""
        with self._index.catalog.read() as db:
            state = read_state(db)
            was_behind = catch_up_keywords(self._index, state)
            snapshot = self._snapshots.of(db, state)
            if not was_behind and not self._restored_vectors(snapshot):
                yield db, snapshot
                return
        with self._index.catalog.read() as db:
            yield db, self._snapshots.of(db, read_state(db))

    def search(
        self, db: Db, snapshot: Snapshot, view: View, arguments: SearchArguments, notes: list[str], wait: float | None
    ) -> Trace:
        """A hybrid search waits `wait` seconds for the model, and then answers by keyword."""
        conditions = tuple(map(parse_condition, arguments.where))
        check_fields(db, view, [condition.field for condition in conditions])
        allowed = snapshot.passages.select(db, only_sources(db, view, arguments.sources), conditions)
        background = snapshot.passages.select(db, view)  # Against these a word is rare, or a cosine high.
        notes = list(notes)
        embedder = self._embedder(snapshot, allowed, arguments, notes, wait)
        keyword = KeywordList(snapshot, arguments.query, allowed, background)
        used_keyword = None if arguments.mode == "vector" else keyword

        # The model's run is the long part, so it starts first, and the keyword list is made meanwhile.
        vector = None
        if embedder:
            beside = self._beside.submit(_top, used_keyword, DEPTH)
            (query,) = embedder.embed([arguments.query.strip()], "query")
            vector = VectorList(self._index, snapshot, query, allowed, background)
        keyword_top = beside.result() if embedder else _top(used_keyword, DEPTH)

        depth = DEPTH
        while True:
            ranking = Ranking(arguments, snapshot, used_keyword, vector, keyword_top, _top(vector, depth))
            fused = ranking.fused()
            choice = choose(fused, snapshot, arguments)
            has_more = depth in (len(ranking.keyword_top), len(ranking.vector_top))
            if len(choice.hits) == arguments.limit or not has_more or depth >= GREATEST_DEPTH:
                break
            depth *= 4  # One long document, or many copies, filled the candidates.
            keyword_top = _top(used_keyword, depth)

        match = judge_match(ranking, embedder.spec if embedder else None) if choice.hits else "none"
        if match == "none":
            notes.append(no_match_hint(db, view, arguments, len(background.rows), len(allowed.rows), choice))
        reply = build_reply(db, choice, keyword, arguments.max_tokens, match, notes)
        return Trace(keyword, allowed, depth, ranking, fused, choice, reply)

    def close(self) -> None:
        self._beside.shutdown()

    def _embedder(
        self, snapshot: Snapshot, allowed: Selection, arguments: SearchArguments, notes: list[str], wait: float | None
    ) -> Embedder | None:
        """The model if the vector list can take part. Whatever limits that list is added to `notes`."""
        if arguments.mode == "keyword" or not len(allowed.rows):
            return None
        ready = int(np.count_nonzero(snapshot.has_vector & allowed.mask))
        if waiting := len(allowed.rows) - ready:
            notes.append(
                f"Vectors are pending for {waiting:,} of {counted(len(allowed.rows), 'passage')}, "
                "which only keywords can find so far."
            )
        try:
            embedder = self._models.embedder(
                snapshot.space, None if arguments.mode == "vector" else wait if ready else 0
            )
        except ModelError as error:
            if arguments.mode == "vector":
                raise
            notes.append(f"Answered by keyword only. {error}")
            return None
        if embedder is None:
            notes.append("The model is still loading, so this answer is by keyword only.")
        return embedder if ready else None

    def _restored_vectors(self, snapshot: Snapshot) -> bool:
        if snapshot is self._checked or not snapshot.space.model:
            return False
        self._checked = snapshot
        last_slot = snapshot.passages.slots.max(initial=-1, where=snapshot.has_vector)
        if last_slot < len(self._index.vector_copy(snapshot.space).matrix()):
            return False
        restore_copy(self._index, snapshot.space)
        return True


def _top(ranked: KeywordList | VectorList | None, depth: int) -> dict[int, float]:
    return ranked.top(depth) if ranked else {}
