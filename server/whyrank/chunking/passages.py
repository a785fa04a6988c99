"""Splitting. Sizes are estimated from bytes, so that passages need no tokenizer and outlive a change of model."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from semantic_text_splitter import MarkdownSplitter, TextSplitter

from whyrank.chunking.definitions import code_sections
from whyrank.chunking.headings import LONGEST_HEADING, Heading, Section, declared, find_headings
from whyrank.chunking.places import place_after
from whyrank.filetypes import GRAMMARS, type_of
from whyrank.records import Document, Format, Passage
from whyrank.text import single_line

DEFAULT_PASSAGE_TOKENS = 512
BYTES_A_TOKEN = 4
SCRAP_SHARE = 0.2
"""A piece under this share of the size joins its neighbour, for which the splitter leaves room."""
LONGEST_PREAMBLE = 200
BLOCK_PASSAGES = 32


class Split(NamedTuple):
    title: str
    passages: list[Passage]


def split(document: Document, passage_tokens: int) -> Split:
    text, format = document.text, document.format
    headings = find_headings(text, format)
    body_start, declared_title = (0, "") if format == "code" else declared(text)
    given_title = single_line(document.title or declared_title)[:LONGEST_HEADING]
    preamble = text[body_start : headings[0].start].strip() if headings else ""
    own_title = "" if format in ("rows", "pages") else _own_title(headings, preamble)
    # Labels or badges above the title, or front matter alone, make no passage by themselves.
    joins_preamble = not preamble or (bool(own_title) and len(preamble) <= LONGEST_PREAMBLE)
    title = given_title or own_title or PurePosixPath(document.id).name or document.id
    passages: list[Passage] = []
    place = 1
    for section in _definitions(document, passage_tokens) or _sections(text, headings, joins_preamble):
        shown = " > ".join(dict.fromkeys([title, *(heading.text for heading in section.trail)]))
        for start, end in _spans(text, section, format, passage_tokens):
            body = text[start:end]
            inside = {heading.text for heading in section.trail if heading.start >= start}
            above = dict.fromkeys([given_title, *(heading.text for heading in section.trail)])
            context = " > ".join(name for name in above if name and name not in inside)
            first = place_after(body[: len(body) - len(body.lstrip())], place, format)
            passages.append(Passage(body, start, first, place_after(body.strip(), first, format), shown, context))
            place = place_after(body, place, format)
    return Split(title, passages)


def _definitions(document: Document, passage_tokens: int) -> list[Section]:
    """Code that holds form feeds has been split by its owner."""
    grammar = GRAMMARS.get(type_of(document.id)) if document.format == "code" and "\f" not in document.text else None
    return code_sections(document.text, grammar, passage_tokens * BYTES_A_TOKEN) if grammar else []


def _own_title(headings: list[Heading], preamble: str) -> str:
    """The first heading, if all the others fall under it. After other text it must also be of the top level."""
    if not headings or (preamble and headings[0].level > 1):
        return ""
    return headings[0].text if all(other.level > headings[0].level for other in headings[1:]) else ""


def _sections(text: str, headings: list[Heading], joins_preamble: bool) -> Iterator[Section]:
    """Each heading starts a section, except that one with nothing under it joins its first subsection."""
    start = 0
    trail: tuple[Heading, ...] = ()
    for heading in headings:
        if trail:
            stands_alone = heading.level <= trail[-1].level or bool(text[trail[-1].end : heading.start].strip())
        else:
            stands_alone = not joins_preamble
        if stands_alone:
            yield Section(start, heading.start, trail)
            start = heading.start
        trail = (*(above for above in trail if above.level < heading.level), heading)
    yield Section(start, len(text), trail)


def _spans(text: str, section: Section, format: Format, passage_tokens: int) -> Iterator[tuple[int, int]]:
    """A form feed ends a passage, unless that would leave a blank one."""
    pages = text[section.start : section.end].split("\f")
    ends = accumulate((len(page) + 1 for page in pages), initial=section.start)
    breaks = [end for page, (_, end) in zip(pages, pairwise(ends), strict=True) if page.strip()][:-1]
    for start, end in pairwise([section.start, *breaks, section.end]):
        yield from pairwise(start + cut for cut in _cuts(text[start:end], format, passage_tokens))


def _cuts(text: str, format: Format, passage_tokens: int) -> list[int]:
    """Offsets that tile the text, from 0 to its length."""
    bytes_a_character = round(len(text.encode()) / len(text)) if text else 1
    size = passage_tokens * BYTES_A_TOKEN // bytes_a_character
    if len(text) <= size:
        return [0, len(text)]
    scrap = int(size * SCRAP_SHARE)
    starts = _piece_starts(text, format, size - scrap)
    cuts = [0]
    for start, end in pairwise([*starts[1:], len(text)]):
        if end - cuts[-1] > size or min(start - cuts[-1], end - start) >= scrap:
            cuts.append(start)
    return [*cuts, len(text)]


def _piece_starts(text: str, format: Format, size: int) -> list[int]:
    """The splitter is fed a block at a time, since its work grows faster than its input."""
    splitter = MarkdownSplitter(size) if format == "markdown" else TextSplitter(size)
    starts: list[int] = []
    at, block = 0, size * BLOCK_PASSAGES
    while at < len(text):
        found = [at + offset for offset, _ in splitter.chunk_indices(text[at : at + block])]
        if at + block < len(text) and len(found) > 1:
            at = found.pop()  # The block's end may have cut it short.
        else:
            at += block
        starts += found
    return [_with_indent(text, start) for start in starts]


def _with_indent(text: str, start: int) -> int:
    line_start = text.rfind("\n", max(0, start - 80), start) + 1
    return line_start if line_start and not text[line_start:start].strip() else start
