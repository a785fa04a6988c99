"""Source code's sections: its functions, classes and the like, each with the comments above it."""

from itertools import accumulate

from whyrank.chunking.headings import Heading, Section
from whyrank.chunking.syntax import Mark, find_marks
from whyrank.workers import LimitError, Workers

LARGEST_PARSED = 1_000_000
"""Larger files are generated ones."""
SHARE_TO_STAND_ALONE = 0.25
"""Of a passage. Shorter definitions are kept together."""
CLOSING_LINES = 80
MOST_NAMES = 6
"""In one passage. Its title shows them all, since a search for a name looks there."""
PARSERS = Workers(most_seconds=5, most_mb=500)


def code_sections(text: str, grammar: str, size: int) -> list[Section]:
    """A definition of up to `size` characters stays whole. A longer one is split at those inside it."""
    try:
        found = PARSERS.call(find_marks, text.encode(), grammar, size) if len(text) <= LARGEST_PARSED else []
    except LimitError, ChildProcessError:  # It is then split between paragraphs.
        found = []
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    marks = [Mark(0, ())]
    for mark in found:
        if mark.line == marks[-1].line:
            marks[-1] = mark
        elif mark.line > marks[-1].line and starts[mark.line] < len(text):
            marks.append(mark)
    ends = [*(starts[mark.line] for mark in marks[1:]), len(text)]
    groups: list[list[Section]] = []
    for mark, end in zip(marks, ends, strict=True):
        trail = tuple(Heading(starts[line], starts[line], depth, name) for depth, (line, name) in enumerate(mark.trail))
        piece = Section(starts[mark.line], end, trail)
        if groups and _joins(groups[-1], piece, text, size):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return [_merged(group) for group in groups]


def _joins(group: list[Section], piece: Section, text: str, size: int) -> bool:
    first, own = group[0], text[piece.start : piece.end].strip()
    opens = bool(piece.trail) and piece.trail[-1].start == piece.start
    if (not opens and len(own) <= CLOSING_LINES) or not text[first.start : piece.start].strip():
        return True
    around = _around(first)
    is_short = piece.start - first.start < size * SHARE_TO_STAND_ALONE
    fits = is_short and piece.end - first.start <= size and piece.trail[: len(around)] == around
    return fits and len(_own([*group, piece])) <= MOST_NAMES


def _around(section: Section) -> tuple[Heading, ...]:
    return tuple(heading for heading in section.trail if heading.start < section.start)


def _own(group: list[Section]) -> list[Heading]:
    depth = len(_around(group[0]))
    return list(dict.fromkeys(piece.trail[depth] for piece in group if len(piece.trail) > depth))


def _merged(group: list[Section]) -> Section:
    if own := _own(group):
        own = [own[0]._replace(text=", ".join(heading.text for heading in own))]
    return Section(group[0].start, group[-1].end, (*_around(group[0]), *own))
