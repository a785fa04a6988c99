"""Whether anything in the results fits the query at all."""

from whyrank.models.spec import ModelSpec
from whyrank.replies import Match
from whyrank.retrieval.ranking import Ranking

STRONG_COVERAGE, LEAST_COVERAGE = 0.7, 0.35
"""The best BM25 score, as a share of what a passage that holds the whole query would get."""
STRONG_CLOSENESS, LEAST_CLOSENESS = 0.9, 0.6
"""The best cosine, where 0 is the model's usual one for unrelated texts and 1 for a question and its answer."""


def judge_match(ranking: Ranking, model: ModelSpec | None) -> Match:
    coverage = closeness = 0.0
    if ranking.keyword and ranking.keyword_top:
        coverage = max(ranking.keyword_top.values()) / ranking.keyword.full_score
    if model and ranking.vector_top:
        scale = max(model.related_cosine - model.unrelated_cosine, 1e-6)
        closeness = (max(ranking.vector_top.values()) - model.unrelated_cosine) / scale
    if coverage >= STRONG_COVERAGE or closeness >= STRONG_CLOSENESS:
        return "strong"
    if coverage >= LEAST_COVERAGE or closeness >= LEAST_CLOSENESS:
        return "weak"
    # Keywords alone cannot rule out a passage that says the same in other words.
    return "weak" if ranking.keyword_top and not ranking.vector_top else "none"
