"""The best-matching part of a text that is too long to show whole."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain

from whyrank.analysis.terms import fold
from whyrank.replies import size_of
from whyrank.retrieval.keyword_list import KeywordList

CUT = "…"
SENTENCE_END = re.compile(r"[.!?。！？\n](?:(?<=[.!?]) |(?<![.!?]))")
"""It begins with one set of characters, for which the engine scans several times faster."""
MARKS_BYTES = size_of(CUT + CUT)
MOST_STEMS = 32


def stems_to_show(keyword: KeywordList) -> dict[str, float]:
    """How the query's weightiest words begin. Looking for these is faster than analysing each hit."""
    stems: dict[str, float] = {}
    for weighed in keyword.weightiest_first:
        if weighed.query and weighed.clause.kind != "phrase" and len(stems) < MOST_STEMS:
            stem = min((term.rpartition("|")[2] for (term,) in weighed.clause.variants), key=len)
            stems[stem[:-1] if len(stem) > 3 and stem[-1] in "ie" else stem] = weighed.importance  # As in studi(es).
    return stems


def shortened(text: str, most_bytes: int, stems: Mapping[str, float]) -> str:
    return excerpt(text, most_bytes, stems)[2] if size_of(text) > most_bytes else text


def start_of_definition(code: str, name: str) -> int | None:
    """Of the lines that hold the name, the first of the least indented. Uses and docstrings lie deeper."""
    lines = re.finditer(rf"^([ \t]*+)(?![#*]\s|/[/*]).*\b{re.escape(name)}\b", code, re.MULTILINE | re.IGNORECASE)
    best = min(lines, key=lambda line: len(line[1]), default=None)
    return best.start() if best else None


def excerpt(text: str, most_bytes: int, stems: Mapping[str, float], start: int | None = None) -> tuple[int, int, str]:
    """Its start, its end, and its text with a mark at each cut. The size is that of the JSON string."""
    length = max(1, len(text) * (most_bytes - MARKS_BYTES) // size_of(text))
    start = _best_start(text, length, stems) if start is None else start
    while True:
        end = _word_end(text, start, start + length)
        shown = (CUT if start else "") + text[start:end] + (CUT if end < len(text) else "")
        excess = size_of(shown) - most_bytes
        if excess <= 0 or length == 1:
            return start, end, shown
        length = max(1, length - 1 - excess // 3)


def _best_start(text: str, length: int, stems: Mapping[str, float]) -> int:
    """The first sentence or line from which `length` characters hold the most of the query, best in one sentence."""
    found = _occurrences(text, stems)
    if not found:
        return 0
    places, words = zip(*found, strict=True)
    sentences = [0, *map(re.Match.end, SENTENCE_END.finditer(text))]
    best, most, last, reach = 0, -1.0, 0, length * 9 // 10
    starts, in_sentence = [0], defaultdict[int, dict[str, int]](dict)
    for place, word in found:
        start = sentences[bisect_right(sentences, place) - 1]
        in_sentence[start].setdefault(word, place)
        if place - start > length // 2:
            earliest = place - length // 3
            start = text.find(" ", earliest, place) + 1 or earliest
        if start != last:
            starts.append(last := start)
    densest = max(in_sentence.values(), key=lambda held: sum(map(stems.__getitem__, held)))
    for start in sorted(starts):
        shown = words[bisect_left(places, start) : bisect_left(places, start + reach)]
        together = (word for word, place in densest.items() if start <= place < start + reach)
        if (weight := sum(map(stems.__getitem__, chain(set(shown), together)))) > most + 1e-6:
            best, most = start, weight
    earlier = sentences[bisect_left(sentences, len(text) - length) :]  # Near the end, leave no room unused.
    return min([best, *earlier[:1]])


def _occurrences(text: str, stems: Iterable[str]) -> list[tuple[int, str]]:
    plain = text.lower() if text.isascii() else "".join(map(_plain_character, text))
    found, find = [], plain.find
    for stem in stems:
        at = find(stem)
        while at >= 0:
            if not (text[at - 1].isalpha() and at and stem[0].isascii() and text[at].islower()):  # A word starts here.
                found.append((at, stem))
            at = find(stem, at + len(stem))
    return sorted(found)


@lru_cache(maxsize=8192)
def _plain_character(character: str) -> str:
    return (fold(character.casefold()) or character)[0]


def _word_end(text: str, start: int, end: int) -> int:
    if end >= len(text):
        return len(text)
    earliest = max(start + 1, end - 20)
    space = max(text.rfind(" ", earliest, end + 1), text.rfind("\n", earliest, end + 1))
    return start + max(1, len(text[start : space if space > 0 else end].rstrip()))
