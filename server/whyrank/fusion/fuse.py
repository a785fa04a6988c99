"""Named lists in, hits with each list's rank and contribution out."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

Method: TypeAlias = Literal["calibrated", "rrf", "convex", "raw"]

CONVINCING_EVIDENCE = 0.5
"""The share of the query that a passage must hold to earn the full stand-in for a list still to come."""


@dataclass(frozen=True, slots=True)
class RankedList:
    name: str
    ids: Sequence[int]
    """What the list returned, best first."""
    scores: Mapping[int, float]
    """Raw scores of `ids`, and of the other lists' candidates where it has any."""
    weight: float = 1.0
    evidence: Mapping[int, float] = field(default_factory=dict)
    """The same on a scale that holds from query to query, for calibrated fusion."""
    waiting: Set[int] = frozenset()
    """Candidates that this list cannot score yet."""


class Contribution(NamedTuple):
    name: str
    rank: int | None
    raw: float | None
    value: float
    via: int | None = None
    """The better hit that lent it."""


class _Column(NamedTuple):
    """What one list gives each candidate."""

    ranked: RankedList
    ranks: dict[int, int]
    values: Mapping[int, float]

    def contribution(self, id_: int) -> Contribution:
        name = self.ranked.name + ("_pending" if id_ in self.ranked.waiting else "")
        value = self.ranked.weight * self.values.get(id_, 0.0)
        return Contribution(name, self.ranks.get(id_), self.ranked.scores.get(id_), value)


@dataclass(slots=True, eq=False)
class Fused:
    id: int
    score: float
    _columns: list[_Column]
    _added: tuple[Contribution, ...] = ()

    @property
    def parts(self) -> list[Contribution]:
        """Their values add up to `score`. Made on demand, since few candidates are ever shown."""
        return [*(column.contribution(self.id) for column in self._columns), *self._added]

    @property
    def ranks(self) -> dict[str, int]:
        ranks = {column.ranked.name: column.ranks[self.id] for column in self._columns if self.id in column.ranks}
        return ranks | {part.name: part.rank for part in self._added if part.rank}

    @property
    def lenders(self) -> list[int]:
        return [part.via for part in self._added if part.via is not None]

    def plus(self, part: Contribution) -> "Fused":
        """The only way to change a score, so that none goes unexplained."""
        return Fused(self.id, self.score + part.value, self._columns, (*self._added, part))


def fuse(lists: Sequence[RankedList], method: Method, *, rrf_k: int = 60, also: Iterable[int] = ()) -> list[Fused]:
    """All that a list of some weight returned, and `also`, best first. Ties keep the order of the lists."""
    scores = dict.fromkeys([*(id_ for ranked in lists if ranked.weight for id_ in ranked.ids), *also], 0.0)
    columns = []
    for ranked in lists:
        values = _values(ranked, method, rrf_k)
        if method == "calibrated" and ranked.waiting:
            values = {**values, **_stand_ins(ranked, [other for other in lists if other is not ranked])}
        scores = {id_: score + ranked.weight * values.get(id_, 0.0) for id_, score in scores.items()}
        columns.append(_Column(ranked, {id_: rank for rank, id_ in enumerate(ranked.ids, 1)}, values))
    return best_first(Fused(id_, score, columns) for id_, score in scores.items())


def best_first(hits: Iterable[Fused]) -> list[Fused]:
    return sorted(hits, key=attrgetter("score"), reverse=True)


def reciprocal_ranks(ranked: RankedList, k: int) -> dict[int, float]:
    """Cormack, Clarke and Büttcher, SIGIR 2009."""
    return {id_: 1 / (k + rank) for rank, id_ in enumerate(ranked.ids, 1)}


def min_max(ranked: RankedList) -> dict[int, float]:
    """A list whose hits all tie gives each 1, so that a lone hit still beats absence."""
    if not ranked.ids:
        return {}
    best, worst = ranked.scores[ranked.ids[0]], ranked.scores[ranked.ids[-1]]
    return {id_: (ranked.scores[id_] - worst) / (best - worst) if best > worst else 1.0 for id_ in ranked.ids}


def _values(ranked: RankedList, method: Method, rrf_k: int) -> Mapping[int, float]:
    match method:
        case "rrf":
            return reciprocal_ranks(ranked, rrf_k)
        case "convex":
            return min_max(ranked)
        case "calibrated":
            return ranked.evidence
        case "raw":
            return ranked.scores


def _stand_ins(ranked: RankedList, others: list[RankedList]) -> dict[int, float]:
    """Credit each waiting candidate with this list's best evidence, as far as the other lists vouch for it."""
    best = max([0.0, *ranked.evidence.values()])
    evidence = [other.evidence for other in others]
    full = max([CONVINCING_EVIDENCE, *(value for values in evidence for value in values.values())])
    return {id_: best * max([0.0, *(values.get(id_, 0.0) for values in evidence)]) / full for id_ in ranked.waiting}
