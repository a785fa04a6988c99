"""What each list's scores are worth under `auto`, judged from the query's own evidence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.floating]

LEAST_DISTANCE = 0.01
"""Of the distance between unrelated texts. It keeps rounding noise among near-copies from passing for evidence."""
COMMON_WORDING = 100
"""In this many passages, the query's wording singles out none."""
USUAL_SPREAD, PRIOR_PASSAGES = 0.2, 100
"""Closeness spreads about this much over a collection, with any model. A few passages are too few to say otherwise."""


@dataclass(frozen=True, slots=True)
class Constants:
    """`benchmarks/constants.py` chooses them, leaving out one collection at a time."""

    full_match_worth: float = 14.0
    """A passage that holds the whole query weighs as much as this many deviations of closeness, at full trust."""
    chance_words: float = 4.0
    """A query that tells as much as this many unique words earns the keyword list half of its trust."""
    verbatim_worth: float = 6.0
    """For the only passage that holds a short query as it was written, and for the only one that it heads."""
    clear_standout: float = 7.0
    """The deviations above the mean at which the vector list's best hit earns it full trust."""
    fluent_token_bytes: float = 4.0
    """With shorter tokens than this, the model spells the query out instead of reading its words."""
    similar_share: float = 0.8
    document_share: float = 0.5
    """How much of its gap to a better hit a passage closes by being just like it, and by being of its document."""


BUILT_IN = Constants()


class Reading(NamedTuple):
    """How a model's tokenizer took the query."""

    known_share: float
    token_bytes: float

    def legibility(self, constants: Constants) -> float:
        return self.known_share * min(1.0, self.token_bytes / constants.fluent_token_bytes)


class Scale(NamedTuple):
    """A model's usual cosines of a question to a passage on another subject, and to its answer."""

    unrelated: float
    related: float

    def closeness(self, cosines: ArrayLike) -> Floats:
        """0 for unrelated and 1 for an answer, by the log of the distance, so the last steps count most."""
        far = max(1 - self.unrelated, 1e-6)
        answer = min(max(1 - self.related, 0) / far, 0.9)
        distances = np.maximum(1 - np.asarray(cosines), 0) / far
        return np.asarray(np.log(distances + LEAST_DISTANCE) / math.log(answer + LEAST_DISTANCE))


class Background(NamedTuple):
    """The query's closeness to passages at large."""

    mean: float
    spread: float

    @classmethod
    def of(cls, closeness: Floats) -> Background:
        count = len(closeness)
        mean, variance = (float(closeness.mean()), float(closeness.var())) if count else (0.0, 0.0)
        return cls(mean, math.sqrt((count * variance + PRIOR_PASSAGES * USUAL_SPREAD**2) / (count + PRIOR_PASSAGES)))

    def deviations(self, closeness: Floats) -> Floats:
        return (closeness - self.mean) / self.spread


def keyword_trust(unique_words: float, constants: Constants) -> float:
    """Some passage holds a few common words by chance. `unique_words` is the query's IDF, in those of a unique word."""
    return unique_words / (unique_words + constants.chance_words)


def verbatim_evidence(holders: int, constants: Constants) -> float:
    return constants.verbatim_worth * max(0.0, 1 - math.log(holders, COMMON_WORDING))


class Trust(NamedTuple):
    """In the vector list, which has a nearest passage even when the model understood nothing."""

    legibility: float
    standout: float
    """The best hit's deviations above the mean."""
    weight: float


def vector_trust(reading: Reading, standout: float, constants: Constants) -> Trust:
    """Never quite 0, so that vectors still order what keywords leave tied."""
    legibility = reading.legibility(constants)
    clarity = min(1.0, max(standout, 1.0) / constants.clear_standout)
    return Trust(legibility, standout, max(legibility**2 * math.sqrt(clarity), 0.01))
