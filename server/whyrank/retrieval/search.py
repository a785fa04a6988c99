"""A search from top to bottom. The trace that it leaves is what `explain_ranking` shows."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from whyrank.access import View
from whyrank.analysis.terms import ANALYSIS_VERSION
from whyrank.arguments import SearchArguments
from whyrank.errors import DamagedError, ModelError, StorageError
from whyrank.fusion.calibration import BUILT_IN, Constants
from whyrank.fusion.fuse import Fused, Fusion
from whyrank.indexing.models import Models
from whyrank.indexing.vector_repair import restore_copy
from whyrank.indexing.writer import catch_up_keywords, mend_keywords
from whyrank.models.embedder import Embedder
from whyrank.replies import UNTUNED, SearchReply, counted
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import MOST_COPIES_LISTED, Choice, choose
from whyrank.retrieval.fields import on_known_fields
from whyrank.retrieval.hints import absent_name_hints, field_value_hints, no_match_hint, per_document_hints
from whyrank.retrieval.hits import build_reply
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.live_lists import NOTHING_NEW, Latest, LiveLists
from whyrank.retrieval.lookup import only_sources
from whyrank.retrieval.match import judge_match
from whyrank.retrieval.ranking import Ranking
from whyrank.retrieval.reader_keywords import ReaderKeywordList
from whyrank.retrieval.reranking import NotRerankedError, Patience, Reranking
from whyrank.retrieval.snapshot import Snapshot, Snapshots
from whyrank.retrieval.turns import Turns
from whyrank.retrieval.vector_list import VectorList
from whyrank.stores.catalog import Db, State, read_state
from whyrank.stores.index import Index

DEPTH = 100
"""Candidates from each list."""
GREATEST_DEPTH = 25_600
MOST_WITHOUT_A_THREAD = 20_000
"""Among fewer passages, the keyword list costs less than making it beside the vector list does."""
TRAILING = "The index cannot be written, as on a full disk, so keywords miss its latest changes."

_beside = ThreadPoolExecutor(thread_name_prefix="whyrank-search")


@dataclass(frozen=True)
class Order:
    ranking: Ranking
    before_rerank: Fusion | None
    fused: Fusion
    choice: Choice
    notes: list[str]


@dataclass(frozen=True)
class Trace(Order):
    is_tuned: bool
    reply: SearchReply

    @property
    def shown(self) -> list[Fused]:
        """The hits that fitted the budget."""
        return self.choice.hits[: len(self.reply["results"])]

    def documents_named(self, spare: int) -> list[int]:
        """Those of the hits, of their copies and lenders, and of the `spare` best candidates."""
        candidates, passages = self.ranking.candidates, [hit.id for hit in self.fused[:spare]]
        for hit in self.shown:
            passages += [hit.id, *self.choice.copies_elsewhere(hit, candidates)[:MOST_COPIES_LISTED], *hit.lenders]
        return candidates.documents(passages)

    @property
    def missed_rerank(self) -> bool:
        return bool(self.ranking.arguments.rerank and self.fused and self.before_rerank is None)


class Searcher:
    def __init__(self, index: Index, models: Models, reranking: Reranking) -> None:
        self._index, self.models, self.reranking = index, models, reranking
        self._snapshots = Snapshots(index)
        self._turns = Turns()
        self._checked: Snapshot | None = None
        self._keywords_trail = False

    @property
    def is_warm(self) -> bool:
        """Whether the model runs here and is loaded, and the last search met no tuning that reranks."""
        tuning = self._checked and self._checked.space.tuning
        return self._checked is not None and self.models.is_at_hand and not (tuning and tuning["rerank"])

    @contextmanager
    def reading(self) -> Iterator[tuple[Db, Snapshot]]:
        """One picture of the index, after mending what a crash or a lost file left."""
        with self._index.catalog.read() as db:
            state = read_state(db)
            was_behind = self._caught_up(state)
            with self._index.right_of_way.taken():
                try:
                    snapshot = self._snapshots.of(db, state)
                except DamagedError:
                    snapshot = None
                if snapshot and not self._restored_vectors(snapshot) and not was_behind:
                    yield db, snapshot
                    return
        if not snapshot:
            mend_keywords(self._index)
        with self._index.catalog.read() as db:
            yield db, self._snapshots.of(db, read_state(db))

    def gather(
        self,
        db: Db,
        snapshot: Snapshot,
        view: View,
        arguments: SearchArguments,
        notes: list[str],
        patience: Patience,
        latest: Latest = NOTHING_NEW,
    ) -> Candidates:
        conditions = on_known_fields(db, view, arguments.where, notes)
        named = only_sources(db, view, arguments.sources)
        allowed = snapshot.passages.select(db, named.indexed, conditions)
        allowed = snapshot.passages.without(allowed, latest.gone) if latest.gone else allowed
        background = snapshot.passages.select(db, view.indexed)
        keyword_list = KeywordList if view.caller.is_owner else ReaderKeywordList
        keyword, live = keyword_list(snapshot, arguments.query, allowed, background), None
        if latest.answers:
            live = LiveLists(db, snapshot, named, allowed, keyword)
            for answer in latest.answers:
                live.add(answer, conditions, latest.gone)
            if new := live.new_passages:
                allowed, background = (snapshot.passages.widened(selection, new) for selection in (allowed, background))
                keyword = keyword_list(snapshot, arguments.query, allowed, background)
        notes = notes + snapshot.passages.filter_notes(db, named.indexed, conditions)
        notes += [TRAILING] * self._keywords_trail
        ready = len(snapshot.ready(allowed).rows)
        if arguments.rerank:
            self.reranking.start(snapshot.space)
        vector = None
        if embedder := self._embedder(snapshot, len(allowed.rows), ready, arguments, notes, patience.model):
            try:
                with self._turns.taken():
                    is_beside = arguments.mode == "hybrid" and len(snapshot.passages.ids) > MOST_WITHOUT_A_THREAD
                    beside = _beside.submit(_look_up, keyword, arguments) if is_beside else None
                    try:
                        query = embedder.embed_query(arguments.query.strip())
                        vector = VectorList(self._index, snapshot, embedder.spec, query, allowed, background)
                        vector.top(DEPTH)
                    finally:
                        if beside:
                            beside.result()
            except ModelError as error:
                _do_without_vectors(error, arguments, notes)
        has_all_vectors, ranks = ready == len(allowed.rows), live.ranks(keyword) if live else {}
        return Candidates(
            db, snapshot, view, arguments, allowed, background, keyword, vector, has_all_vectors, notes, latest, ranks
        )

    def rank(
        self, candidates: Candidates, arguments: SearchArguments, patience: Patience, constants: Constants = BUILT_IN
    ) -> Order:
        depth = DEPTH
        while True:
            ranking = Ranking(candidates, arguments, depth, constants)
            with self._turns.taken():
                fused = ranking.fused()
                choice = choose(fused, candidates, arguments.limit, arguments.per_document)
            has_more = depth in map(len, ranking.weighty_tops)
            if len(choice.hits) == arguments.limit or not has_more or depth >= GREATEST_DEPTH:
                break
            depth *= 4  # One long document, or many copies, filled the candidates.
        if not arguments.rerank or not fused:
            return Order(ranking, None, fused, choice, [])
        try:
            reranked = self.reranking.rerank(fused, candidates, arguments.per_document, patience)
        except NotRerankedError as error:
            return Order(ranking, None, fused, choice, [str(error)])
        return Order(
            ranking, fused, reranked, choose(reranked, candidates, arguments.limit, arguments.per_document), []
        )

    def answer(
        self, candidates: Candidates, arguments: SearchArguments, patience: Patience, *, may_be_tuned: bool = True
    ) -> Trace:
        tuning = _tuning_for(candidates, arguments) if may_be_tuned else {}
        order = self.rank(candidates, arguments.model_copy(update=tuning) if tuning else arguments, patience)
        match = judge_match(order.ranking) if order.choice.hits else "none"
        notes = candidates.notes + order.notes
        if match == "none":
            notes.append(no_match_hint(candidates, arguments, order.choice))
        else:
            notes += absent_name_hints(candidates, arguments) + per_document_hints(arguments, order.choice)
        notes += field_value_hints(candidates, arguments)
        reply = build_reply(candidates, order.choice, arguments.budget, match, notes)
        return Trace(**vars(order), is_tuned=bool(tuning), reply=reply)

    def again(self, trace: Trace, arguments: SearchArguments, patience: Patience) -> Trace:
        """Another search in the same picture of the index. No source is asked again."""
        own = trace.ranking.candidates
        if not own.serve(arguments):
            own = self.gather(own.db, own.snapshot, own.view, arguments, [], patience, own.latest)
        return self.answer(own, arguments, patience)

    def _embedder(
        self,
        snapshot: Snapshot,
        allowed: int,
        ready: int,
        arguments: SearchArguments,
        notes: list[str],
        wait: float | None,
    ) -> Embedder | None:
        """The model if the vector list can take part. Whatever limits that list is added to `notes`."""
        if arguments.mode == "keyword" or not allowed:
            return None
        if waiting := allowed - ready:
            notes.append(
                f"Vectors are pending for {waiting:,} of {counted(allowed, 'passage')}, "
                "which only keywords can find so far."
            )
        is_held_back = self.models.is_held_back
        try:
            embedder = self.models.for_a_query(
                snapshot.space, None if arguments.mode == "vector" else wait if ready and not is_held_back else 0
            )
        except ModelError as error:
            _do_without_vectors(error, arguments, notes)
            return None
        if embedder is None:
            notes.append("The model is still loading, so this answer is by keyword only.")
        return embedder if ready else None

    def _caught_up(self, state: State) -> bool:
        """On a full disk, searches go on with the keywords as they are."""
        try:
            was_behind, self._keywords_trail = catch_up_keywords(self._index, state), False
        except StorageError:
            if state.analysis != ANALYSIS_VERSION:
                raise
            was_behind, self._keywords_trail = False, True
        return was_behind

    def _restored_vectors(self, snapshot: Snapshot) -> bool:
        if snapshot is self._checked or not snapshot.space.model:
            return False
        self._checked = snapshot
        if not snapshot.lacks_stored_vectors:
            return False
        restore_copy(self._index, snapshot.space)
        return True


def _do_without_vectors(error: ModelError, arguments: SearchArguments, notes: list[str]) -> None:
    if arguments.mode == "vector":
        raise error
    notes.append(f"Answered by keyword only. {error}")


def _look_up(keyword: KeywordList, arguments: SearchArguments) -> object:
    """What the fusion will ask for, which the list then has ready."""
    return keyword.top(DEPTH), arguments.fusion == "auto" and keyword.singled_out


def _tuning_for(candidates: Candidates, arguments: SearchArguments) -> dict[str, object]:
    """What `tune` stored, for the arguments that the caller left to us."""
    tuning = candidates.snapshot.space.tuning
    if not tuning or (arguments.mode, arguments.fusion) != ("hybrid", "auto"):
        return {}
    # Only the built-in method has a stand-in for a pending vector.
    names = {"fusion", "alpha", "rrf_k", "rerank"} if candidates.has_all_vectors else {"rerank"}
    names -= arguments.model_fields_set - {"fusion"}
    return {name: value for name, value in tuning.items() if name in names and (name, value) not in UNTUNED.items()}
