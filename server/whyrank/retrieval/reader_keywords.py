"""The keyword list for a caller who may not see everything.

A boost cancels Tantivy's IDF only to about seven digits, and Tantivy's mean length is that of all passages. So here it
only proposes candidates. Each is scored anew from whole numbers that no hidden passage has a part in.
"""

from collections.abc import Sequence
from functools import cached_property

from tantivy import Query

from whyrank.retrieval.keyword_list import KeywordList, WeighedClause
from whyrank.stores.keywords import any_id, within

PROPOSED_A_PLACE = (2, 8, 32)
"""Candidates for each place in the list, in as many tries as it takes to be sure of its last."""
ROUNDING = 1.0001


class ReaderKeywordList(KeywordList):
    def _best(self, query: Query, depth: int) -> dict[int, float]:
        for factor in PROPOSED_A_PLACE:
            rough = self._top(query, factor * depth)
            best = sorted(self.scores(list(rough)).items(), key=lambda hit: (-hit[1], hit[0]))[:depth]
            if len(rough) < factor * depth or min(rough.values()) * self._greatest_gain < best[-1][1]:
                break
        return dict(best)

    def _totals(self, passages: Sequence[int]) -> dict[int, float]:
        totals: dict[int, float] = {}
        named = any_id("passage", passages)
        for weighed in self.clauses:
            for passage, score in self._exact(weighed, named, len(passages)).items():
                totals[passage] = totals.get(passage, 0.0) + score
        return totals

    def _clause_scores(self, weighed: WeighedClause, passages: Sequence[int]) -> dict[int, float]:
        return self._exact(weighed, any_id("passage", passages), len(passages))

    def _exact(self, weighed: WeighedClause, named: Query, count: int) -> dict[int, float]:
        if weighed.query is None or not count:
            return {}
        query, weight = within(weighed.query, named), weighed.importance
        if not weighed.clause.is_counted:
            return dict.fromkeys(self._reader.top(query, count), weight)
        saturations = self._reader.saturations(query, weight, count, self._mean_length)
        return {passage: weight * saturation for passage, saturation in saturations.items()}

    @cached_property
    def _mean_length(self) -> float:
        return self._statistics.mean_length

    @cached_property
    def _greatest_gain(self) -> float:
        """By which a score can rise under the reader's mean length."""
        counted = next((w.query for w in self.clauses if w.query and w.clause.is_counted), None)
        return ROUNDING * max(1, self._mean_length / self._reader.counted_mean_length(counted) if counted else 1)
