"""Each list, each fusion and reranking, side by side on the same queries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whyrank.evaluation.bench import Bench, Judged, Run, Setting
from whyrank.evaluation.metrics import NDCG, Scorer, figure, in_words, paired_gain
from whyrank.evaluation_replies import Comparison, QueryScores, SystemScores
from whyrank.fusion.calibration import Floats
from whyrank.records import Progress

SYSTEMS: dict[str, Setting] = {
    "keyword": {"mode": "keyword"},
    "vector": {"mode": "vector"},
    "rrf": {"fusion": "rrf"},
    "convex": {"fusion": "convex"},
    "auto": {},
    "rerank": {"rerank": True},
    "tuned": {},
}
METHODS = ("auto", "convex", "rrf")
ALPHAS = [step / 10 for step in range(11)]
FEWEST_FOR_A_VERDICT = 10


@dataclass(frozen=True)
class Measured:
    judged: Judged
    runs: dict[str, Run]
    scores: dict[str, dict[str, Floats]]
    """By system and metric."""
    seconds: dict[str, list[float]]

    @property
    def baseline(self) -> str:
        return max(("keyword", "vector"), key=lambda name: float(self.scores[name][NDCG].mean()))

    def comparison(self, passage_tokens: int, passages: int) -> Comparison:
        return Comparison(
            summary=self._verdict(),
            passage_tokens=passage_tokens,
            passages=passages,
            baseline=self.baseline,
            systems=[self._system(name) for name in self.runs],
        )

    def per_query(self) -> list[QueryScores]:
        gains = self.scores["auto"][NDCG] - self.scores[self.baseline][NDCG]
        queries = [
            QueryScores(
                id=id_,
                query=query.text,
                ndcg={name: figure(scores[NDCG][at]) for name, scores in self.scores.items()},
                gain=figure(gains[at]),
            )
            for at, (id_, query) in enumerate(self.judged.queries.items())
        ]
        return sorted(queries, key=lambda query: -abs(query["gain"]))

    def _system(self, name: str) -> SystemScores:
        own, baseline = self.scores[name], self.scores[self.baseline]
        p50, p95 = np.percentile(self.seconds[name], [50, 95]) * 1000
        return SystemScores(
            name=name,
            metrics={metric: figure(scores.mean()) for metric, scores in own.items()},
            gains={metric: paired_gain(own[metric], baseline[metric]) for metric in own},
            wins=int((own[NDCG] > baseline[NDCG]).sum()),
            losses=int((own[NDCG] < baseline[NDCG]).sum()),
            p50_ms=round(float(p50), 1),
            p95_ms=round(float(p95), 1),
        )

    def _verdict(self) -> str:
        auto, single = self.scores["auto"][NDCG], self.scores[self.baseline][NDCG]
        gain = paired_gain(auto, single)
        ours, theirs = figure(auto.mean()), figure(single.mean())
        figures = f"auto scores {ours:.3f} {NDCG} against {theirs:.3f} for {self.baseline} search"
        if len(auto) < FEWEST_FOR_A_VERDICT:
            return f"There are too few queries to tell whether hybrid search helps here: {figures}."
        effect = "helps" if gain["low"] > 0 else "hurts" if gain["high"] < 0 else "makes no clear difference"
        verdict = f"Hybrid search {effect} here: {figures}, the better single list, a change of {in_words(gain)}."
        if "rerank" in self.scores:
            verdict += f" Reranking changes auto by {in_words(paired_gain(self.scores['rerank'][NDCG], auto))}."
        if "tuned" in self.scores:
            verdict += f" Searches use the stored tuning, which scores {figure(self.scores['tuned'][NDCG].mean()):.3f}."
        return verdict


def measure(bench: Bench, judged: Judged, names: list[str], recall_at: int, progress: Progress) -> Measured:
    runs: dict[str, Run] = {name: {} for name in names}
    seconds: dict[str, list[float]] = {name: [] for name in names}
    bench.timed(next(iter(judged.queries.values())), {})  # So that the model's loading is not timed.
    # The reranker goes last, since a search that follows it finds the processor's caches cold.
    for group in ([name for name in names if name != "rerank"], [name for name in names if name == "rerank"]):
        for done, (id_, query) in enumerate(judged.queries.items() if group else ()):
            progress("searching", done, len(judged.queries))
            first = done % len(group)  # In turn, since a query's first search is its slowest.
            for name in group[first:] + group[:first]:
                runs[name][id_], taken = bench.timed(query, SYSTEMS[name], may_be_tuned=name == "tuned")
                seconds[name].append(taken)
    scorer = Scorer(judged.qrels, recall_at)
    return Measured(judged, runs, {name: scorer.scores(run) for name, run in runs.items()}, seconds)


def ndcg_by_setting(bench: Bench, judged: Judged, settings: Sequence[Setting], progress: Progress) -> Floats:
    """A row for each setting, and a column for each query."""
    runs: list[Run] = [{} for _ in settings]
    for done, (id_, query) in enumerate(judged.queries.items()):
        progress("sweeping", done, len(judged.queries))
        for run, documents in zip(runs, bench.ranked(query, settings), strict=True):
            run[id_] = documents
    scorer = Scorer(judged.qrels)
    return np.stack([scorer.scores(run)[NDCG] for run in runs])


def alpha_curve(bench: Bench, judged: Judged, progress: Progress) -> dict[str, list[float]]:
    settings = [{"fusion": method, "alpha": alpha} for method in METHODS for alpha in ALPHAS]
    means = ndcg_by_setting(bench, judged, settings, progress).mean(axis=1).reshape(len(METHODS), -1)
    return {"alpha": ALPHAS} | {method: list(map(figure, row)) for method, row in zip(METHODS, means, strict=True)}
