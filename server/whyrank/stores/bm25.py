"""BM25 as Tantivy computes it, and the way back from a score to the count of the term."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]

K1, B = 1.2, 0.75
LEAST_ABOVE_ONE = np.nextafter(np.float32(1), np.float32(2))


def idf(frequency: int, passages: int) -> float:
    """Robertson and Spärck Jones's weight, in the form that Lucene and Tantivy use."""
    return math.log(1 + (passages - frequency + 0.5) / (frequency + 0.5))


def rough_idf(frequency: int, passages: int) -> float:
    """In Tantivy's 32 bits, which matter for a term that nearly every passage holds."""
    ratio = np.float32(passages - frequency + 0.5) / np.float32(frequency + 0.5)
    return math.log(max(1 + ratio, LEAST_ABOVE_ONE))


def saturation(counts: Floats, relative_lengths: Floats) -> Floats:
    return (K1 + 1) * counts / (counts + _half_count(relative_lengths))


def count_behind(saturations: Floats, relative_lengths: Floats) -> Floats:
    return np.rint(saturations / (K1 + 1 - saturations) * _half_count(relative_lengths))


@cache
def stored_length(terms: int) -> int:
    """Tantivy keeps a length in one byte: past 24, the four highest bits of the rest."""
    dropped = max(max(terms - 24, 0).bit_length() - 4, 0)
    return 24 + ((terms - 24) >> dropped << dropped)


def _half_count(relative_lengths: Floats) -> Floats:
    """How often a passage must hold a term to earn half of the most that it can."""
    return K1 * (1 - B + B * relative_lengths)
