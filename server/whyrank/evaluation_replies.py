"""What `evaluate` and `tune` return."""

from typing import TypedDict

from whyrank.replies import Tuning


class Interval(TypedDict):
    mean: float
    low: float
    high: float


class SystemScores(TypedDict):
    name: str
    metrics: dict[str, float]
    gains: dict[str, Interval]
    """Over the baseline, by metric."""
    wins: int
    losses: int
    p50_ms: float
    p95_ms: float


class Comparison(TypedDict):
    summary: str
    passage_tokens: int
    passages: int
    baseline: str
    """The better single list."""
    systems: list[SystemScores]


class QueryScores(TypedDict):
    id: str
    query: str
    ndcg: dict[str, float]
    gain: float
    """Of auto over the baseline."""


class EvalReply(Comparison):
    model: str
    reranker: str | None
    queries: int
    alpha_curve: dict[str, list[float]]
    """Under `alpha` the values tried, and under each method its nDCG@10 at them."""
    per_query: list[QueryScores]
    """Those that differ most come first."""
    other_sizes: list[Comparison]
    unmatched: list[str]
    notes: list[str]


class TuneReply(TypedDict, total=False):
    summary: str
    stored: bool
    tuning: Tuning | None
    """What the index has now."""
    best: Tuning
    queries: int
    ndcg: dict[str, float]
    gain: Interval
    unmatched: list[str]
    notes: list[str]
