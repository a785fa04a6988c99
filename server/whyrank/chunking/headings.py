"""The headings of Markdown, of underlined text such as reStructuredText, and those that extraction has marked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from whyrank.records import Format
from whyrank.text import front_matter, single_line

LONGEST_HEADING = 200
TOP_OF_A_PAGE = re.compile(r"(?:\A(?=##)|(?<=\f\n))(##?) (.*)\n?")
HAS_BOOKMARKS = re.compile(r"\n(?!\f)")
"""How a PDF's text starts if its bookmarks were marked. In any other, a line with `#` is just what the page says."""
BOOKMARK = re.compile(r"^(#{1,6}) (?:.*  )?(.+)\n?", re.MULTILINE)
"""Two spaces follow a number that is no part of the title."""
LONGEST_RUNNING_HEADER = 80
TITLE_LINE = re.compile(r"^title(?::| =) +(?![>|])(.+)", re.MULTILINE)
FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
HASHES = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
RULE = re.compile(r"([-=~^*#+\"'`_])\1{2,}")
LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
MARKUP = re.compile(r":[a-z:]+:`[!~]?|`|\*\*|\s\{#[^{}]*\}$|\s#+$")


class Heading(NamedTuple):
    start: int
    end: int
    level: int
    text: str


class Section(NamedTuple):
    start: int
    end: int
    trail: tuple[Heading, ...]


def find_headings(text: str, format: Format) -> list[Heading]:
    if format == "code":
        return []
    if format == "pages":
        return list(_bookmarks(text)) if HAS_BOOKMARKS.match(text) else []
    if format in ("rows", "slides"):
        return [Heading(*top.span(), len(top[1]), top[2][:LONGEST_HEADING]) for top in TOP_OF_A_PAGE.finditer(text)]
    return [heading for heading in _headings(text, format == "markdown") if heading.text]


def declared(text: str) -> tuple[int, str]:
    """Where the front matter ends, and the title that it gives."""
    if not (block := front_matter(text)):
        return 0, ""
    title = TITLE_LINE.search(block[0])
    return block.end(), _plain(title[1]).strip("\"'") if title else ""


def _bookmarks(text: str) -> Iterator[Heading]:
    """One at the top of a page takes in the running header, which would else be a passage of the section before."""
    end = 0
    for found in BOOKMARK.finditer(text):
        start = found.start()
        top = text.rfind("\f", max(end, start - LONGEST_RUNNING_HEADER), start) + 1
        if top and not text[top:start].rstrip().endswith("."):
            start = top
        end = found.end()
        yield Heading(start, end, len(found[1]), found[2][:LONGEST_HEADING])


def _headings(text: str, is_markdown: bool) -> Iterator[Heading]:
    end, _ = declared(text)
    styles: dict[tuple[str, bool], int] = {}
    fence = ""
    paragraph: list[tuple[int, str]] = []
    for whole_line in text[end:].split("\n"):
        start, end, line = end, end + len(whole_line) + 1, whole_line.rstrip()
        if fence:
            if line.lstrip().startswith(fence) and not line.lstrip().strip(fence[0]):
                fence = ""
        elif is_markdown and (opening := FENCE.match(line)):
            fence, paragraph = opening[1], []
        elif is_markdown and (hashes := HASHES.match(line)):
            yield Heading(start, end, len(hashes[1]), _plain(hashes[2]))
            paragraph = []
        elif 0 < len(paragraph) <= 2 and RULE.fullmatch(line) and _is_underlined(paragraph, line, is_markdown):
            style = (line[0], len(paragraph) == 2)
            level = "=-".index(line[0]) + 1 if is_markdown else styles.setdefault(style, len(styles) + 1)
            yield Heading(paragraph[0][0], end, level, _plain(paragraph[-1][1]))
            paragraph = []
        elif line:
            paragraph.append((start, line))
        else:
            paragraph = []


def _is_underlined(paragraph: list[tuple[int, str]], rule: str, is_markdown: bool) -> bool:
    title = paragraph[-1][1]
    if RULE.fullmatch(title) or len(title) > LONGEST_HEADING:
        return False
    if is_markdown:
        return len(paragraph) == 1 and rule[0] in "=-" and not title.startswith(("- ", "* ", "|", ">", "    "))
    has_overline = paragraph[0][1] == rule
    return (has_overline or (len(paragraph) == 1 and not title[0].isspace())) and 2 * len(rule) >= len(title.strip())


def _plain(heading: str) -> str:
    return single_line(MARKUP.sub("", LINK.sub(r"\1", heading[: 3 * LONGEST_HEADING])))[:LONGEST_HEADING]
