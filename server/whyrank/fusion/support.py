"""Evidence that a passage borrows from better hits. It closes part of the gap to them, and so never passes them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whyrank.fusion.calibration import Floats
from whyrank.fusion.fuse import Contribution, Fusion, Signal

LEADERS = 3


def with_support(
    fused: Fusion, documents: ArrayLike, vectors: Floats | None, document_share: float, similar_share: float
) -> Fusion:
    """`documents` and `vectors` go with `fused`. A missing vector is all zeros."""
    if not fused:
        return fused
    owners, scores = np.asarray(documents), fused.scores
    order = owners.argsort(kind="stable")
    best = order[owners[order].searchsorted(owners)]
    lent = document_share * (scores[best] - scores)
    added = [_loans("document", fused, lent, best, lambda at: scores[best[at]])]
    if vectors is not None and similar_share:
        likeness = _likeness(vectors, min(LEADERS, len(fused))) * (owners[:LEADERS, None] != owners)
        offers = similar_share * likeness * (scores[:LEADERS, None] - (scores + lent))
        lenders, loans = offers.argmax(axis=0), np.maximum(offers.max(axis=0), 0)
        added.append(_loans("similar", fused, loans, lenders, lambda at: likeness[lenders[at], at]))
    return fused.plus(*added)


def _loans(
    name: str, fused: Fusion, loans: Floats, lenders: NDArray[np.intp], raw_at: Callable[[int], float]
) -> tuple[Signal, Floats]:
    def contribution(id_: int) -> Contribution | None:
        at = int((fused.ids == id_).argmax())
        if not loans[at]:
            return None
        return Contribution(name, None, float(raw_at(at)), float(loans[at]), int(fused.ids[lenders[at]]))

    return Signal(name, {}, contribution), loans


def _likeness(vectors: Floats, leaders: int) -> Floats:
    """Of each leader to each candidate, from 0 to 1, leaving aside what all the candidates have in common."""
    has_vector = np.vecdot(vectors, vectors) > 0
    own = vectors - vectors.sum(axis=0) / max(1, int(np.count_nonzero(has_vector)))
    lengths = np.maximum(np.sqrt(np.vecdot(own, own)), 1e-3)
    scales = has_vector / lengths
    return np.asarray(np.vecdot(own[:leaders, None], own) * scales[:leaders, None] * scales).clip(0, 1)
