"""What each operation returns: plain dictionaries, the same for the tools, `--json` and the Python API."""

from typing import Literal, NotRequired, TypedDict

import pydantic_core

from whyrank.records import Metadata

BYTES_A_TOKEN = 3
"""Low for English prose and about right for JSON, code and Chinese, so that a budget holds for all of them."""

type Match = Literal["strong", "weak", "none"]
type JobState = Literal["running", "done", "failed"]
type LostAt = Literal[
    "not_indexed", "skipped", "filter", "candidates", "fusion", "rerank", "duplicate", "per_document", "budget"
]


def to_json(reply: object) -> str:
    return pydantic_core.to_json(reply).decode()


def size_of(reply: object) -> int:
    """Bytes as sent."""
    return len(pydantic_core.to_json(reply))


def rounded(score: float) -> float:
    return float(f"{score:.7g}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Copy(TypedDict):
    document: str
    source: str


class Hit(TypedDict):
    id: str
    document: str
    source: str
    title: str
    url: str
    location: str
    text: str
    score: float
    ranks: dict[str, int]
    modified: str
    writer: NotRequired[str]
    also_in: NotRequired[list[Copy]]
    more_copies: NotRequired[int]


class SearchReply(TypedDict):
    results: list[Hit]
    match: Match
    notes: list[str]


class Lender(TypedDict):
    id: str
    document: str
    location: str


class ScorePart(TypedDict):
    name: str
    rank: int | None
    raw: float | None
    contribution: float
    via: NotRequired[Lender]


class QueryTerm(TypedDict):
    term: str
    kind: str
    passages: int
    idf: float
    weight: float


class ExplainedHit(TypedDict):
    id: str
    document: str
    source: str
    location: str
    score: float
    terms: dict[str, float]
    parts: list[ScorePart]


class Remedy(TypedDict):
    text: str
    arguments: NotRequired[dict[str, object]]


class Target(TypedDict, total=False):
    id: str
    document: str
    source: str
    location: str
    rank: int
    score: float
    terms: dict[str, float]
    missing_terms: list[str]
    parts: list[ScorePart]
    lost_at: LostAt
    remedy: Remedy


class ExplainReply(TypedDict):
    summary: str
    fusion: dict[str, str | float]
    query_terms: list[QueryTerm]
    results: list[ExplainedHit]
    target: NotRequired[Target]
    match: Match
    notes: list[str]


class ListEntry(TypedDict):
    id: str
    rank: int
    score: float
    passed_over: Literal["duplicate", "per_document"] | None


class ShownPassage(TypedDict):
    document: str
    source: str
    full_source: str
    title: str
    url: str
    location: str
    text: list[str]


class CompareReply(ExplainReply):
    lists: dict[str, list[ListEntry]]
    passages: dict[str, ShownPassage]


class SkippedDocument(TypedDict):
    document: str
    reason: str


class JobReply(TypedDict):
    job: str
    state: JobState
    added: int
    updated: int
    unchanged: int
    removed: int
    skipped: list[SkippedDocument]
    skipped_counts: dict[str, int]
    pending_vectors: int
    notes: list[str]
    error: NotRequired[str]


class FetchReply(TypedDict):
    id: str
    document: str
    source: str
    title: str
    url: str
    location: str
    text: str
    metadata: Metadata
    offset: int
    next_offset: int | None
    writer: NotRequired[str]
    notes: NotRequired[list[str]]


class SourceStatus(TypedDict):
    name: str
    type: str
    path: NotRequired[str]
    writer: NotRequired[str]
    documents: int
    fields: list[str]
    live: NotRequired[Literal["always", "when named"]]
    skipped: list[SkippedDocument]
    skipped_counts: dict[str, int]
    last_sync: str | None
    next_sync: str | None
    error: str | None


class CheckedSource(TypedDict):
    name: str
    type: str
    ok: bool
    detail: str
    seconds: float


class CheckReply(TypedDict):
    config: str | None
    ok: bool
    sources: list[CheckedSource]


class Tuning(TypedDict):
    """Arguments of search, and the reranker that they were chosen with."""

    fusion: Literal["auto", "rrf", "convex"]
    alpha: NotRequired[float]
    rrf_k: NotRequired[int]
    rerank: bool
    reranker: NotRequired[str]


UNTUNED = Tuning(fusion="auto", rerank=False)


def in_short(tuning: Tuning) -> str:
    if (alpha := tuning.get("alpha")) in (0, 1):
        return "the vector list alone" if alpha else "the keyword list alone"
    return ", ".join(
        f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in tuning.items()
    )


class StatusReply(TypedDict):
    documents: int
    passages: int
    pending_vectors: int
    model: str
    tuning: NotRequired[Tuning]
    sources: list[SourceStatus]
    jobs: list[JobReply]
    notes: list[str]


class ForgetReply(TypedDict):
    removed: int
    notes: list[str]


class TokenEntry(TypedDict):
    name: str
    groups: list[str]
    write: bool
    created: str


class SnapshotReply(TypedDict):
    path: str
    documents: int
    passages: int
    pending_vectors: int
    bytes: int


class ReindexReply(TypedDict):
    model: str
    passage_tokens: int
    passages: int
