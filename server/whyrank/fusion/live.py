"""What a rank in a live source's own search adds. Its scores are unknown, and its results get ours as well."""

import math
from collections.abc import Mapping

from whyrank.fusion.fuse import Contribution, Fusion, Method

LIVE_WORTH = 3.0
"""In deviations, for the first rank: enough to lead a passage that fits by chance, and not one that answers."""


def with_live_ranks(fused: Fusion, name: str, ranks: Mapping[int, int], method: Method, rrf_k: int) -> Fusion:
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

    return fused.plus_parts(name, {id_: Contribution(name, rank, rank, worth(rank)) for id_, rank in ranks.items()})
