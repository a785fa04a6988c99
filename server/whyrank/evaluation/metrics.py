"""Scores for each query, from ir-measures, and the difference between two systems on the same queries."""

from collections.abc import Sequence

import ir_measures
import numpy as np
from scipy import stats

from whyrank.evaluation.bench import Qrels, Run
from whyrank.evaluation_replies import Interval
from whyrank.fusion.calibration import Floats

NDCG = "nDCG@10"
CONFIDENCE = 0.95


class Scorer:
    """The first metric is nDCG@10."""

    def __init__(self, qrels: Qrels, recall_at: int | None = None) -> None:
        self._places = {query: at for at, query in enumerate(qrels)}
        self._names = {ir_measures.nDCG @ 10: NDCG}
        if recall_at:
            self._names |= {ir_measures.R @ recall_at: f"recall@{recall_at}", ir_measures.RR: "MRR"}
        self._evaluator = ir_measures.evaluator(list(self._names), qrels)

    def scores(self, run: Run) -> dict[str, Floats]:
        """In the order of the judgments. A query without hits scores 0."""
        scores: dict[str, Floats] = {name: np.zeros(len(self._places)) for name in self._names.values()}
        scored = {query: dict(with_scores(documents)) for query, documents in run.items() if documents}
        for metric in self._evaluator.iter_calc(scored):
            scores[self._names[metric.measure]][self._places[metric.query_id]] = metric.value
        return scores


def with_scores(documents: Sequence[str]) -> list[tuple[str, float]]:
    """Falling with the rank, since evaluators order by score and break ties their own way."""
    return [(document, float(len(documents) - at)) for at, document in enumerate(documents)]


def paired_gain(scores: Floats, baseline: Floats, widening: float = 1.0) -> Interval:
    """Student's interval for the mean difference. Scores lie between 0 and 1, and one query tells nothing."""
    differences = scores - baseline
    mean, count = float(differences.mean()), len(differences)
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * stats.sem(differences)) if count > 1 else 2.0
    margin *= widening
    return Interval(mean=figure(mean), low=figure(max(mean - margin, -1)), high=figure(min(mean + margin, 1)))


def figure(value: float | np.floating) -> float:
    return round(float(value), 4) + 0.0


def in_words(gain: Interval) -> str:
    return f"{gain['mean']:+.3f} ({CONFIDENCE:.0%} interval {gain['low']:+.3f} to {gain['high']:+.3f})"
