"""Whether anything in the results fits the query at all. `benchmarks/match.py` measures these rules."""

import math

from whyrank.replies import Match
from whyrank.retrieval.ranking import Ranking
from whyrank.retrieval.vector_list import VectorList

STRONG_FIT, LEAST_FIT = 1.35, 0.63
STRONG_COVERAGE_ALONE, GREATEST_COVERAGE = 0.7, 1.2
RUNNER_UP = 20
"""The rank whose closeness shows what this query reaches by chance. In a short list, a quarter of the way down."""
USUAL_STRANGER = 0.3
"""Stands in for that where there is only one passage."""
COVERAGE_WORTH, COVERAGE_WORTH_IF_ILLEGIBLE = 0.5, 2.5
CHANCE_A_DECADE, FEW_PASSAGES = 0.15, 10
"""The more passages there are, the nearer some stranger comes, so the bars rise."""
MANY_FOR_STRONG, MANY_FOR_NONE = 10_000, 1000
"""The lower bar stops rising sooner, since a wrong `none` costs the caller the answer."""
LEAST_CLOSENESS_OF_A_WORD = 0.4
"""One word is further from its answer than a question is."""


def judge_match(ranking: Ranking) -> Match:
    keyword, (keyword_top, vector_top) = ranking.candidates.keyword, ranking.weighty_tops
    if not keyword.clauses:  # Mere punctuation lies near any short text.
        return "none"
    scores = keyword_top or keyword.scores(list(vector_top)[:RUNNER_UP])
    coverage = min(max(scores.values(), default=0.0) / keyword.full_score, GREATEST_COVERAGE)

    def holds(share: float) -> bool:
        return coverage >= share and keyword.greatest_share_held(list(scores)[:RUNNER_UP]) >= share - 1e-4

    if ranking.vector is None or not vector_top:
        # Keywords alone cannot rule out a passage that says the same in other words.
        return "strong" if holds(STRONG_COVERAGE_ALONE) else "weak" if scores else "none"
    closeness, fit = _fit(ranking, ranking.vector, coverage)
    passages = len(ranking.candidates.allowed.rows)
    if fit >= STRONG_FIT + _chance(min(passages, MANY_FOR_STRONG)) or holds(1):
        return "strong"
    is_one_word = len(keyword.clauses) == 1 and keyword.clauses[0].clause.label.isalpha()
    could_be_pending = bool(scores) and not ranking.candidates.has_all_vectors
    is_near = fit >= LEAST_FIT + _chance(min(passages, MANY_FOR_NONE))
    return "weak" if is_near or could_be_pending or (is_one_word and closeness >= LEAST_CLOSENESS_OF_A_WORD) else "none"


def _chance(passages: int) -> float:
    return CHANCE_A_DECADE * math.log10(max(1, passages / FEW_PASSAGES))


def _fit(ranking: Ranking, vector: VectorList, coverage: float) -> tuple[float, float]:
    """The best closeness, and the sum of all the evidence."""
    best, *others = (vector.reading.known_share * vector.scale.closeness(list(ranking.vector_top.values()))).tolist()
    runner_up = others[min(RUNNER_UP - 2, len(others) // 4)] if others else min(best, USUAL_STRANGER)
    legibility = vector.reading.legibility(ranking.constants)
    coverage_worth = legibility * COVERAGE_WORTH + (1 - legibility) * COVERAGE_WORTH_IF_ILLEGIBLE
    return best, best + (best - runner_up) + coverage_worth * coverage
