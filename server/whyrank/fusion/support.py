"""Evidence that a passage borrows from better hits. It closes part of the gap to them, and so never passes them."""

from collections.abc import Sequence

import numpy as np

from whyrank.fusion.calibration import Floats
from whyrank.fusion.fuse import Contribution, Fused, best_first

LEADERS = 3


def with_support(
    fused: Sequence[Fused],
    documents: Sequence[int],
    vectors: Floats | None,
    document_share: float,
    similar_share: float,
) -> list[Fused]:
    """`documents` and `vectors` go with `fused`, which is best first. A missing vector is all zeros."""
    hits = list(fused)
    best_of: dict[int, Fused] = {}
    for at, (hit, document) in enumerate(zip(fused, documents, strict=True)):
        best = best_of.setdefault(document, hit)
        if lent := document_share * (best.score - hit.score):
            hits[at] = hit.plus(Contribution("document", None, best.score, lent, best.id))
    if vectors is not None and similar_share and hits:
        leaders = fused[:LEADERS]
        likeness = _likeness(vectors, len(leaders)) * np.not_equal.outer(documents[:LEADERS], documents)
        gaps = np.subtract.outer([leader.score for leader in leaders], [hit.score for hit in hits])
        loans = similar_share * likeness * gaps
        for at, (lender, loan) in enumerate(
            zip(loans.argmax(axis=0).tolist(), loans.max(axis=0).tolist(), strict=True)
        ):
            if loan > 0:
                part = Contribution("similar", None, float(likeness[lender, at]), loan, leaders[lender].id)
                hits[at] = hits[at].plus(part)
    return best_first(hits)


def _likeness(vectors: Floats, leaders: int) -> Floats:
    """Of each leader to each candidate, from 0 to 1, leaving aside what all the candidates have in common."""
    has_vector = vectors.any(axis=1, keepdims=True)
    own = (vectors - vectors.sum(axis=0) / max(1, int(has_vector.sum()))) * has_vector
    lengths = np.maximum(np.sqrt(np.vecdot(own, own)), 1e-3)
    return np.asarray(np.clip(np.vecdot(own[:leaders, None], own) / np.outer(lengths[:leaders], lengths), 0, 1))
