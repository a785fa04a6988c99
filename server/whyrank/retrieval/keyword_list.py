"""The keyword list: BM25 in Tantivy, with each clause's IDF taken from the passages that count for the caller."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from tantivy import Occur, Query

from whyrank.analysis.query import Clause, heading_clauses, matching_spans, parse_query, verbatim_clause
from whyrank.fusion.calibration import COMMON_WORDING
from whyrank.retrieval.snapshot import Selection, Snapshot
from whyrank.stores.bm25 import idf
from whyrank.stores.keywords import any_id, terms_query, within

FEWEST_TO_SIFT = 1000
MOST_CLAUSES_KEPT = 4000


@dataclass(frozen=True, slots=True)
class WeighedClause:
    clause: Clause
    passages: int
    idf: float
    query: Query | None
    """None if nothing matches it."""

    @property
    def importance(self) -> float:
        return self.clause.weight * self.idf


class Holders(NamedTuple):
    passages: list[int]
    """Those that pass the filters."""
    in_view: int


class KeywordList:
    def __init__(self, snapshot: Snapshot, query: str, allowed: Selection, background: Selection) -> None:
        self._snapshot, self._reader = snapshot, snapshot.keywords
        self._text, self._allowed, self._background = query, allowed, background
        self._statistics = background.statistics(self._reader)
        self._languages = self._statistics.languages
        self._tops: dict[int, dict[int, float]] = {}
        self._known: dict[int, float | None] = {}

    def for_query(self, query: str) -> Self:
        return type(self)(self._snapshot, query, self._allowed, self._background)

    @cached_property
    def clauses(self) -> list[WeighedClause]:
        return [self._weigh(clause) for clause in parse_query(self._text, self._languages)]

    @cached_property
    def weightiest_first(self) -> list[WeighedClause]:
        return sorted(self.clauses, key=lambda weighed: -weighed.importance)

    @cached_property
    def full_score(self) -> float:
        """What a passage of average length scores if it holds each clause once.

        What no passage holds counts in full, unless it is only another form of a compound that one does hold.
        """
        held = {w.clause.compound for w in self.clauses if w.query and w.clause.kind != "word"} - {None}
        counted = (weighed for weighed in self.clauses if weighed.query or weighed.clause.compound not in held)
        return sum(weighed.importance for weighed in counted) or 1.0

    @property
    def unique_words(self) -> float:
        """How many words that no passage holds would tell as much as the query."""
        return self.full_score / idf(0, max(1, len(self._background.rows)))

    @cached_property
    def singled_out(self) -> dict[str, Holders]:
        """The few passages that hold the query as it was written, and those that it heads, by the score's part."""
        heading = next((clause for clause in heading_clauses(self._text) if self._weigh(clause).query), None)
        clauses = {"verbatim": verbatim_clause(self._text, self._languages), "heading": heading}
        return {
            name: Holders(sorted(self._top(weighed.query, weighed.passages)), weighed.passages)
            for name, clause in clauses.items()
            if clause and (weighed := self._weigh(clause)).query and weighed.passages < COMMON_WORDING
        }

    def greatest_share_held(self, passages: Sequence[int]) -> float:
        """Of the query's weight, by one of the passages. Unlike in the score, repeating a word adds nothing."""
        clauses = [(Occur.Should, Query.const_score_query(w.query, w.importance)) for w in self.clauses if w.query]
        return max(self._scores(Query.boolean_query(clauses), passages).values(), default=0.0) / self.full_score

    def highlights(self, text: str) -> list[tuple[int, int]]:
        return matching_spans(text, [weighed.clause for weighed in self.clauses], self._languages)

    def top(self, depth: int) -> dict[int, float]:
        if depth not in self._tops:
            self._tops[depth] = self._best(self._query, depth) if self._query else {}
            self._known |= self._tops[depth]
        return self._tops[depth]

    def _best(self, query: Query, depth: int) -> dict[int, float]:
        return self._top(query, depth)

    def _top(self, query: Query, depth: int) -> dict[int, float]:
        allowed = self._allowed
        # Tantivy builds a set of many documents anew for each search. Sifting a longer list is faster, if it will do.
        asked = 2 * depth * len(allowed.mask) // max(1, len(allowed.rows))
        is_sifted = allowed.by == "document" and len(allowed.ids) > max(asked, FEWEST_TO_SIFT)
        while is_sifted and asked < len(allowed.ids):
            if (hits := self._allowed_among_top(query, asked, depth)) is not None:
                return hits
            asked *= 8
        query, asked = within(query, allowed.keyword_filter), depth
        while (
            hits := self._allowed_among_top(query, asked, depth)
        ) is None:  # The index may trail or lead the catalog.
            asked *= 4
        return hits

    def _allowed_among_top(self, query: Query, asked: int, depth: int) -> dict[int, float] | None:
        """None if there are too few, and may be more."""
        passages, scores = self._reader.ranked(query, asked)
        kept = np.flatnonzero(self._snapshot.passages.among(passages, self._allowed))[:depth]
        if len(kept) < depth and len(passages) == asked:
            return None
        return dict(zip(passages[kept].tolist(), scores[kept].tolist(), strict=True))

    def scores(self, passages: Sequence[int]) -> dict[int, float]:
        """Only for those that match."""
        unknown = [id_ for id_ in passages if id_ not in self._known]
        self._known |= dict.fromkeys(unknown) | self._totals(unknown)
        return {id_: score for id_ in passages if (score := self._known[id_]) is not None}

    def term_scores(self, passages: Sequence[int]) -> dict[int, dict[str, float]]:
        """Each passage's score by clause, from the very queries that the whole score sums."""
        scores: dict[int, dict[str, float]] = {passage: {} for passage in passages}
        for weighed in self.clauses:
            label = weighed.clause.label
            for passage, score in self._clause_scores(weighed, passages).items():
                scores[passage][label] = scores[passage].get(label, 0.0) + score
        return scores

    @cached_property
    def _query(self) -> Query | None:
        clauses = [(Occur.Should, weighed.query) for weighed in self.clauses if weighed.query]
        return Query.boolean_query(clauses) if clauses else None

    def _totals(self, passages: Sequence[int]) -> dict[int, float]:
        return self._scores(self._query, passages)

    def _clause_scores(self, weighed: WeighedClause, passages: Sequence[int]) -> dict[int, float]:
        return self._scores(weighed.query, passages)

    def _scores(self, query: Query | None, passages: Sequence[int]) -> dict[int, float]:
        if query is None or not passages:
            return {}
        return self._reader.top(within(query, any_id("passage", passages)), len(passages))

    def _weigh(self, clause: Clause) -> WeighedClause:
        known: dict[Clause, WeighedClause] = self._statistics.clauses
        if (weighed := known.get(clause)) is None:
            if len(known) >= MOST_CLAUSES_KEPT:
                known.clear()
            weighed = known[clause] = self._weigh_anew(clause)
        return weighed

    def _weigh_anew(self, clause: Clause) -> WeighedClause:
        reader, counted_in = self._reader, self._background.keyword_filter
        frequencies = {terms: [reader.counted_frequency(term) for term in terms] for terms in clause.variants}
        present = {terms: counts for terms, counts in frequencies.items() if all(counts)}
        queries = [terms_query(terms) for terms in present]
        is_plain = clause.kind != "phrase" and len(present) == 1 and counted_in is None
        if not present:
            frequency = 0
        elif is_plain and reader.counted_passages == reader.live_passages:
            frequency = next(iter(present.values()))[0]
        else:
            frequency = reader.count(within(_best_of(queries), counted_in))
        ours = idf(frequency, max(len(self._background.rows), frequency))
        if not frequency:
            return WeighedClause(clause, 0, ours, None)
        if not clause.is_counted:
            return WeighedClause(
                clause, frequency, ours, Query.const_score_query(_best_of(queries), clause.weight * ours)
            )
        # Tantivy's own IDF counts deleted and hidden passages, and each variant apart. The boost cancels it.
        theirs = [reader.counted_idf(count) for (count,) in present.values()]
        boosted = [Query.boost_query(q, clause.weight * ours / own) for q, own in zip(queries, theirs, strict=True)]
        return WeighedClause(clause, frequency, ours, _best_of(boosted))


def _best_of(queries: list[Query]) -> Query:
    return queries[0] if len(queries) == 1 else Query.disjunction_max_query(queries)
