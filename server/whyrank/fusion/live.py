"""What a rank in a live source's own search adds. Its scores are unknown, and its results get ours as well."""

import math
from collections.abc import Mapping, Sequence

from whyrank.fusion.fuse import Contribution, Fused, Method, best_first

LIVE_WORTH = 3.0
"""In deviations, for the first rank: enough to lead a passage that fits by chance, and not one that answers."""


def with_live_ranks(
    fused: Sequence[Fused], name: str, ranks: Mapping[int, int], method: Method, rrf_k: int
) -> list[Fused]:
    last = max(ranks.values(), default=1)

    def worth(rank: int) -> float:
        match method:
            case "calibrated":
                return LIVE_WORTH / math.sqrt(rank)
            case "rrf":
                return 1 / (rrf_k + rank)
            case "convex":
                return 0.5 * (last - rank + 1) / last
            case "raw":
                return 0

    return best_first(
        hit.plus(Contribution(name, rank, rank, worth(rank))) if (rank := ranks.get(hit.id)) else hit for hit in fused
    )
