"""Named lists in, hits with each list's rank and contribution out. Pure: no index, no model."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Method: TypeAlias = Literal["calibrated", "rrf", "convex", "raw"]

CONVINCING_EVIDENCE = 2.5
"""Calibrated evidence from one list that earns the full stand-in for a list still to come."""


@dataclass(frozen=True, slots=True)
class RankedList:
    name: str
    ids: Sequence[int]
    """What the list returned, best first."""
    scores: Mapping[int, float]
    """Raw scores of `ids`, and of the other lists' candidates where it has any."""
    weight: float = 1.0
    center: float = 0.0
    spread: float = 1.0
    """Calibrated evidence is (score - center) / spread."""
    waiting: Set[int] = frozenset()
    """Candidates that this list cannot score yet."""


class Contribution(NamedTuple):
    name: str
    rank: int | None
    raw: float | None
    value: float


class Fused(NamedTuple):
    id: int
    score: float
    parts: tuple[Contribution, ...]
    """Their values add up to `score`."""

    @property
    def ranks(self) -> dict[str, int]:
        return {part.name: part.rank for part in self.parts if part.rank is not None}


def fuse(lists: Sequence[RankedList], method: Method, *, rrf_k: int = 60, also: Iterable[int] = ()) -> list[Fused]:
    """All that a list of some weight returned, and `also`, best first. Ties keep the order of the lists."""
    candidates = list(dict.fromkeys([*(id_ for ranked in lists if ranked.weight for id_ in ranked.ids), *also]))
    columns = [_contributions(ranked, candidates, method, rrf_k) for ranked in lists]
    if method == "calibrated":
        for at, ranked in enumerate(lists):
            if ranked.waiting:
                _stand_in(ranked, candidates, columns[at], [*lists[:at], *lists[at + 1 :]])
    fused = [
        Fused(id_, sum([part.value for part in parts]), parts)
        for id_, parts in zip(candidates, zip(*columns, strict=True), strict=True)
    ]
    return sorted(fused, key=lambda hit: -hit.score)


def reciprocal_ranks(ranked: RankedList, k: int) -> dict[int, float]:
    """Cormack, Clarke and Büttcher, SIGIR 2009."""
    return {id_: 1 / (k + rank) for rank, id_ in enumerate(ranked.ids, 1)}


def min_max(ranked: RankedList) -> dict[int, float]:
    """A list whose hits all tie gives each 1, so that a lone hit still beats absence."""
    if not ranked.ids:
        return {}
    best, worst = ranked.scores[ranked.ids[0]], ranked.scores[ranked.ids[-1]]
    return {id_: (ranked.scores[id_] - worst) / (best - worst) if best > worst else 1.0 for id_ in ranked.ids}


def calibrated(ranked: RankedList) -> dict[int, float]:
    return {id_: (score - ranked.center) / ranked.spread for id_, score in ranked.scores.items()}


def _contributions(ranked: RankedList, candidates: list[int], method: Method, rrf_k: int) -> list[Contribution]:
    values: Mapping[int, float]
    match method:
        case "rrf":
            values = reciprocal_ranks(ranked, rrf_k)
        case "convex":
            values = min_max(ranked)
        case "calibrated":
            values = calibrated(ranked)
        case "raw":
            values = ranked.scores
    ranks = {id_: rank for rank, id_ in enumerate(ranked.ids, 1)}
    return [
        Contribution(ranked.name, ranks.get(id_), ranked.scores.get(id_), ranked.weight * values.get(id_, 0.0))
        for id_ in candidates
    ]


def _stand_in(ranked: RankedList, candidates: list[int], column: list[Contribution], others: list[RankedList]) -> None:
    """Credit each waiting candidate with this list's best contribution, as far as the other lists vouch for it."""
    best = max([0.0, *(part.value for part in column)])
    evidence = [calibrated(other) for other in others]
    vouched = [max([0.0, *(values.get(id_, 0.0) for values in evidence)]) for id_ in candidates]
    full = max([CONVINCING_EVIDENCE, *vouched])
    for at, id_ in enumerate(candidates):
        if id_ in ranked.waiting:
            column[at] = Contribution(f"{ranked.name}_pending", None, None, best * vouched[at] / full)
