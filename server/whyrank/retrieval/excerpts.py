"""The best-matching part of a text that is too long to show whole."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import pairwise

from whyrank.analysis.terms import index_terms
from whyrank.replies import size_of

CUT = "…"
SENTENCE_END = re.compile(r"[.!?] +|[。！？]|\n+")
MARKS_BYTES = size_of(CUT + CUT)


def excerpt(text: str, most_bytes: int, weights: Mapping[str, float], language: str) -> tuple[int, int, str]:
    """Its start, its end, and its text with a mark at each cut. The size is that of the JSON string."""
    length = max(1, len(text) * (most_bytes - MARKS_BYTES) // size_of(text))
    start = _best_start(text, length, weights, language)
    while True:
        end = _word_end(text, start, start + length)
        shown = (CUT if start else "") + text[start:end] + (CUT if end < len(text) else "")
        excess = size_of(shown) - most_bytes
        if excess <= 0 or length == 1:
            return start, end, shown
        length = max(1, length - 1 - excess // 3)


def _best_start(text: str, length: int, weights: Mapping[str, float], language: str) -> int:
    """The first place from which `length` characters hold the most of the query."""
    bounds = list(_bounds(text, max(1, length // 2)))
    found = [weights.keys() & index_terms(text[start:end], language) for start, end in pairwise(bounds)]
    best, best_weight = 0, 0.0
    for at, terms in enumerate(found):
        if terms or not at:
            covered = set().union(*found[at : bisect_right(bounds, bounds[at] + length) - 1])
            weight = sum([weights[term] for term in covered])
            if weight > best_weight + 1e-9:
                best, best_weight = bounds[at], weight
    return min(best, bounds[min(bisect_left(bounds, len(text) - length), len(bounds) - 1)])  # Leave no room unused.


def _bounds(text: str, longest: int) -> Iterator[int]:
    """Where sentences and lines start, and points between that are at most `longest` apart."""
    start = 0
    for end in [*(match.end() for match in SENTENCE_END.finditer(text)), len(text)]:
        while start < end:
            yield start
            start = end if end - start <= longest else text.rfind(" ", start, start + longest) + 1 or start + longest
    yield len(text)


def _word_end(text: str, start: int, end: int) -> int:
    if end >= len(text):
        return len(text)
    earliest = max(start + 1, end - 20)
    space = max(text.rfind(" ", earliest, end + 1), text.rfind("\n", earliest, end + 1))
    return start + max(1, len(text[start : space if space > 0 else end].rstrip()))
