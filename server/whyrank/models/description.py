"""What a model shows of itself on fixed texts: its fingerprint and its scale."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from whyrank.models.embedder import Vectors
from whyrank.models.samples import ANSWERS, QUESTIONS
from whyrank.models.spec import PROBE, SHORT_PROBE, Role

IS_ANSWER = np.eye(len(QUESTIONS), dtype=bool)


class Measures(TypedDict):
    probe: list[float]
    short_probe: list[float]
    unrelated_cosine: float
    related_cosine: float


def measure(embed: Callable[[Sequence[str], Role], Vectors]) -> Measures:
    cosines = embed(QUESTIONS, "query") @ embed(ANSWERS, "document").T
    return Measures(
        probe=embed([PROBE], "document")[0].tolist(),
        short_probe=embed([SHORT_PROBE], "query")[0].tolist(),
        unrelated_cosine=float(cosines[~IS_ANSWER].mean()),
        related_cosine=float(cosines[IS_ANSWER].mean()),
    )
