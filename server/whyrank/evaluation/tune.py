"""Choosing a setting on some queries, and believing it only if it also wins on the others."""

import math

import numpy as np

from whyrank.evaluation.bench import Bench, Judged
from whyrank.evaluation.compare import ALPHAS, ndcg_by_setting
from whyrank.evaluation.metrics import NDCG, figure, in_words, paired_gain
from whyrank.evaluation_replies import TuneReply
from whyrank.fusion.calibration import Floats
from whyrank.records import Progress
from whyrank.replies import UNTUNED, Tuning, in_short
from whyrank.stores.index import Index
from whyrank.stores.spaces import store_tuning

FOLDS, REPEATS = 5, 10
FEWEST_QUERIES = 20
LEAST_GAIN = 0.005
RERANK_HANDICAP = 0.01
"""Reranking is many times slower, so it must be better by this much."""
QUERIES_TIMED = 5
WIDENING = math.sqrt(1 + FOLDS / (FOLDS - 1))
"""The folds share most of their queries, so the scores are not independent (Nadeau and Bengio's correction)."""

KEYWORDS_ALONE, VECTORS_ALONE = (Tuning(fusion="convex", alpha=alpha, rerank=False) for alpha in (0.0, 1.0))
SETTINGS = [  # A tie goes to the earlier, so the plainer come first.
    UNTUNED,
    KEYWORDS_ALONE,
    VECTORS_ALONE,
    *(Tuning(fusion="auto", alpha=alpha, rerank=False) for alpha in ALPHAS[1:-1] if alpha != 0.5),
    *(Tuning(fusion="convex", alpha=alpha, rerank=False) for alpha in ALPHAS[1:-1]),
    *(Tuning(fusion="rrf", alpha=alpha, rrf_k=k, rerank=False) for k in (60, 20, 5) for alpha in (0.5, 0.3, 0.7)),
]
RERANKED = [
    Tuning(fusion="auto", rerank=True),
    *(Tuning(fusion="auto", alpha=alpha, rerank=True) for alpha in (0.2, 0.8)),
]


def tune(index: Index, bench: Bench, judged: Judged, with_rerank: bool, progress: Progress) -> TuneReply:
    problem = _why_not_rerank(bench, judged, progress) if with_rerank else None
    settings = SETTINGS + (RERANKED if with_rerank and not problem else [])
    earlier = [bench.space.tuning] if bench.space.tuning and (with_rerank or not bench.space.tuning["rerank"]) else []
    tried = [{name: value for name, value in setting.items() if name != "reranker"} for setting in settings + earlier]
    scores, earlier_scores = np.split(ndcg_by_setting(bench, judged, tried, progress), [len(settings)])
    handicaps = np.array([RERANK_HANDICAP * setting["rerank"] for setting in settings])
    best, held_out = settings[best_of(scores, handicaps)].copy(), held_out_scores(scores, handicaps)
    if best["rerank"]:
        best["reranker"] = bench.searcher.reranking.name_for(bench.space)
    named = {"keyword": KEYWORDS_ALONE, "vector": VECTORS_ALONE, "auto": UNTUNED}
    means = {name: figure(scores[settings.index(setting)].mean()) for name, setting in named.items()}
    gain, count = paired_gain(held_out, scores[settings.index(UNTUNED)], WIDENING), len(judged.queries)
    is_real = count >= FEWEST_QUERIES and best != UNTUNED and gain["low"] > 0 and gain["mean"] >= LEAST_GAIN
    outcome = f"On held-out queries, tuning changes {NDCG} by {in_words(gain)} from the built-in {means['auto']:.3f}."
    if is_real:
        with index.catalog.write() as db:
            store_tuning(db, bench.space.id, best)
        summary = f"Stored for this index: {in_short(best)}. {outcome}"
    elif count < FEWEST_QUERIES:
        summary = (
            f"Nothing was stored: telling a gain from chance takes {FEWEST_QUERIES} queries, and there are {count}."
        )
    else:
        summary = f"Nothing was stored: no setting is clearly better than the built-in one. {outcome}"
    notes = [*judged.notes, *filter(None, [problem])]
    if bench.space.tuning and not is_real:
        score = f", and scores {figure(earlier_scores.mean()):.3f} here" if earlier else ""
        notes.append(
            f"The earlier tuning ({in_short(bench.space.tuning)}) stays{score}. `whyrank tune --reset` removes it."
        )
    return TuneReply(
        summary=summary,
        stored=is_real,
        tuning=best if is_real else bench.space.tuning,
        best=best,
        queries=count,
        ndcg=means | {"held_out": figure(held_out.mean())},
        gain=gain,
        unmatched=judged.unmatched,
        notes=notes,
    )


def best_of(scores: Floats, handicaps: Floats) -> int:
    return int(np.argmax(np.round(scores.sum(axis=1) / max(1, scores.shape[1]) - handicaps, 9)))


def held_out_scores(scores: Floats, handicaps: Floats) -> Floats:
    """Each query's score under the setting that did best on the other folds, averaged over several divisions."""
    queries, generator = scores.shape[1], np.random.default_rng(0)
    held_out = np.zeros(queries)
    for _ in range(REPEATS):
        for fold in np.array_split(generator.permutation(queries), FOLDS):
            held_out[fold] += scores[best_of(np.delete(scores, fold, axis=1), handicaps), fold] / REPEATS
    return held_out


def _why_not_rerank(bench: Bench, judged: Judged, progress: Progress) -> str | None:
    if problem := bench.reranker_problem(progress):
        return problem
    seconds = [bench.timed(query, {"rerank": True})[1] for query in list(judged.queries.values())[:QUERIES_TIMED]]
    deadline = bench.searcher.reranking.deadline
    if np.median(seconds) > deadline:
        return f"Reranking was left out: it takes {np.median(seconds):.2g} s here, and the deadline is {deadline:g} s."
    return None
