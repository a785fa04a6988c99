"""A reranker's opinion added to the fused score. Its order alone is often worse than the fused one."""

from collections.abc import Mapping

from whyrank.fusion.fuse import Contribution, Fusion

RERANK_WEIGHT = 0.15
"""The share of the fused scores' range that an answer gains over a stranger. More loses on unfamiliar subjects."""


def blend(fused: Fusion, logits: Mapping[int, float], scale: float) -> Fusion:
    """`scale` is the gap in logits between an answer and a stranger. The lowest logit adds 0, and none adds less."""
    read = [hit for hit in fused if hit.id in logits]
    if not read:
        return fused
    ranks = {hit.id: rank for rank, hit in enumerate(sorted(read, key=lambda hit: -logits[hit.id]), 1)}
    lowest = min(logits.values())
    worth = RERANK_WEIGHT * ((read[0].score - read[-1].score) or 1.0) / scale
    parts = {
        id_: Contribution("rerank", rank, logits[id_], worth * (logits[id_] - lowest)) for id_, rank in ranks.items()
    }
    return fused.plus_parts("rerank", parts)
