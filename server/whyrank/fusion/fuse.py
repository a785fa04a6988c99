"""Named lists in, hits with each list's rank and contribution out."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain, count, repeat
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from whyrank.fusion.calibration import Floats

type Method = Literal["calibrated", "rrf", "convex", "raw"]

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


class Signal(NamedTuple):
    """One part of the candidates' scores. Its story is told on demand, since few of them are ever shown."""

    name: str
    ranks: Mapping[int, int]
    contribution: Callable[[int], Contribution | None]


@dataclass(slots=True)
class Fused:
    id: int
    score: float = field(compare=False)
    _signals: tuple[Signal, ...] = field(compare=False)

    @property
    def parts(self) -> list[Contribution]:
        """Their values add up to `score`."""
        return [part for signal in self._signals if (part := signal.contribution(self.id))]

    @property
    def ranks(self) -> dict[str, int]:
        return {name: ranks[self.id] for name, ranks, _ in self._signals if self.id in ranks}

    @property
    def lenders(self) -> list[int]:
        return [part.via for part in self.parts if part.via is not None]


class Fusion(Sequence[Fused]):
    """Candidates, best first. Ties keep their earlier order."""

    def __init__(self, ids: NDArray[np.int64], scores: Floats, signals: tuple[Signal, ...] = ()) -> None:
        order = (-scores).argsort(kind="stable")
        self.ids, self.scores, self._signals = ids[order], scores[order], signals

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, at: int) -> Fused: ...
    @overload
    def __getitem__(self, at: slice) -> list[Fused]: ...
    def __getitem__(self, at: int | slice) -> Fused | list[Fused]:
        if isinstance(at, slice):
            return [self[each] for each in range(*at.indices(len(self)))]
        return Fused(self.ids.item(at), self.scores.item(at), self._signals)

    def plus(self, *added: tuple[Signal, Floats]) -> Fusion:
        """The only way to change a score, so that none goes unexplained. The values go with `ids`."""
        scores = sum((values for _, values in added), self.scores)
        return Fusion(self.ids, scores, (*self._signals, *(signal for signal, _ in added)))

    def plus_parts(self, name: str, parts: Mapping[int, Contribution]) -> Fusion:
        values = np.array([parts[id_].value if id_ in parts else 0.0 for id_ in self.ids.tolist()])
        return self.plus(
            (Signal(name, {id_: part.rank for id_, part in parts.items() if part.rank}, parts.get), values)
        )


def fuse(lists: Sequence[RankedList], method: Method, *, rrf_k: int = 60, also: Iterable[int] = ()) -> Fusion:
    """All that a list of some weight returned, and `also`. Ties keep the order of the lists."""
    ids = list(dict.fromkeys(chain(*(ranked.ids for ranked in lists if ranked.weight), also)))
    scores, signals = np.zeros(len(ids)), []
    for ranked in lists:
        values = _values(ranked, method, rrf_k)
        if method == "calibrated" and ranked.waiting:
            values = {**values, **_stand_ins(ranked, [other for other in lists if other is not ranked])}
        scores += ranked.weight * np.fromiter(map(values.get, ids, repeat(0.0)), np.float64, len(ids))
        signals.append(_signal(ranked, values))
    return Fusion(np.array(ids, np.int64), scores, tuple(signals))


def reciprocal_ranks(ranked: RankedList, k: int) -> dict[int, float]:
    """Cormack, Clarke and Büttcher, SIGIR 2009."""
    return {id_: 1 / (k + rank) for rank, id_ in enumerate(ranked.ids, 1)}


def min_max(ranked: RankedList) -> dict[int, float]:
    """A list whose hits all tie gives each 1, so that a lone hit still beats absence."""
    if not ranked.ids:
        return {}
    best, worst = ranked.scores[ranked.ids[0]], ranked.scores[ranked.ids[-1]]
    return {id_: (ranked.scores[id_] - worst) / (best - worst) if best > worst else 1.0 for id_ in ranked.ids}


def _signal(ranked: RankedList, values: Mapping[int, float]) -> Signal:
    ranks = dict(zip(ranked.ids, count(1)))

    def contribution(id_: int) -> Contribution:
        name = ranked.name + ("_pending" if id_ in ranked.waiting else "")
        return Contribution(name, ranks.get(id_), ranked.scores.get(id_), ranked.weight * values.get(id_, 0.0))

    return Signal(ranked.name, ranks, contribution)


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
