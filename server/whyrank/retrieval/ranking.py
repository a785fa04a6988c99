"""One query's two lists and their fusion, and the choice of hits from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from whyrank.arguments import SearchArguments
from whyrank.fusion import Fused, Method, RankedList, fuse
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.snapshot import Snapshot
from whyrank.retrieval.vector_list import VectorList

FULL_KEYWORD_MATCH = 5.0
"""Under `auto`, a passage that holds the whole query weighs as much as a cosine this many deviations above the mean."""


@dataclass(frozen=True)
class Ranking:
    arguments: SearchArguments
    snapshot: Snapshot
    keyword: KeywordList | None
    vector: VectorList | None
    """Each is None if it took no part."""
    keyword_top: dict[int, float]
    vector_top: dict[int, float]

    @property
    def method(self) -> Method:
        if self.arguments.mode != "hybrid":
            return "raw"
        return "calibrated" if self.arguments.fusion == "auto" else self.arguments.fusion

    @property
    def weights(self) -> tuple[float, float]:
        """Of the keyword and the vector list."""
        alpha = self.arguments.alpha
        if self.keyword is None or self.vector is None or (alpha is None and self.method != "convex"):
            return 1.0, 1.0
        alpha = 0.5 if alpha is None else alpha
        scale = 2 if self.method == "calibrated" else 1  # So that 0.5 is the default there too.
        return scale * (1 - alpha), scale * alpha

    def fused(self, also: Sequence[int] = ()) -> list[Fused]:
        """`also` are scored as well, though no list returned them."""
        keyword_weight, vector_weight = self.weights
        lists = []
        if self.keyword:
            scores = self.keyword_top
            if self.method == "calibrated" or also:
                others = [id_ for id_ in (*self.vector_top, *also) if id_ not in scores]
                scores = self.keyword.scores(others) | scores
            spread = self.keyword.full_score / FULL_KEYWORD_MATCH
            lists.append(RankedList("keyword", list(self.keyword_top), scores, keyword_weight, spread=spread))
        if self.vector:
            others = [*self.keyword_top, *also]
            scores = self.vector.scores(others) | self.vector_top
            mean, spread, waiting = self.vector.mean, self.vector.spread, set(others) - scores.keys()
            lists.append(RankedList("vector", list(self.vector_top), scores, vector_weight, mean, spread, waiting))
        return fuse(lists, self.method, rrf_k=self.arguments.rrf_k, also=also)


@dataclass
class Choice:
    hits: list[Fused] = field(default_factory=list)
    copies: dict[int, list[int]] = field(default_factory=dict)
    """For a hit's passage, the passages with the same text that were folded into it."""
    passed_over: dict[int, Literal["duplicate", "per_document"]] = field(default_factory=dict)


def choose(fused: list[Fused], snapshot: Snapshot, arguments: SearchArguments) -> Choice:
    rows = snapshot.passages.rows_of([hit.id for hit in fused])
    documents, slots = snapshot.passages.documents[rows].tolist(), snapshot.passages.slots[rows].tolist()
    choice = Choice()
    shown_by_slot: dict[int, int] = {}  # Passages share a slot exactly when they have the same text and trail.
    taken_from: dict[int, int] = {}
    for hit, document, slot in zip(fused, documents, slots, strict=True):
        if slot in shown_by_slot:
            choice.copies.setdefault(shown_by_slot[slot], []).append(hit.id)
            choice.passed_over[hit.id] = "duplicate"
        elif len(choice.hits) == arguments.limit:
            continue
        elif taken_from.get(document, 0) == arguments.per_document:
            choice.passed_over[hit.id] = "per_document"
        else:
            taken_from[document] = taken_from.get(document, 0) + 1
            shown_by_slot[slot] = hit.id
            choice.hits.append(hit)
    return choice
