"""A PDF's bookmarks as Markdown headings in its pages, since a document is split from its text alone."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from whyrank.text import single_line

DEEPEST = 6
MOST_LINES_A_HEADING = 3
MOST_NAMESAKES = 50
"""On one page. It bounds the work for each bookmark."""
LABEL = re.compile(r"(?i:chapter|section|part|appendix|§) ")
NUMBER = re.compile(rf"(?:{LABEL.pattern})?(?:\d+|[A-Z]|[IVXLC]+)(?:\.\d+)*[.:)]? (?:[-\u2013] )?")
NOT_SPELLING = re.compile(r"[\W_]+")
FEWEST_IN_CONTENTS = 3
PAGE_NUMBER = re.compile(r" *[0-9]{1,5}")
LIKE_A_HEADING = re.compile(r"#+ ")


class Bookmark(NamedTuple):
    level: int
    """From 1."""
    title: str
    page: int | None


class _Printed(NamedTuple):
    """Lines of a page that may be a heading."""

    lines: range
    number: str
    words: str


def with_headings(pages: list[str], bookmarks: Sequence[Bookmark]) -> list[str]:
    """If any bookmark is found, the text starts with a blank line. Only then does `#` open a section in it."""
    lines = [page.replace("\r\n", "\n").replace("\r", "\n").split("\n") for page in pages] if bookmarks else []
    if not (headings := _headings(lines, bookmarks)):
        return pages
    headings = dict.fromkeys(_contents(lines, bookmarks)) | headings  # They would answer whatever a heading does.
    marked = []
    for page, own in enumerate(lines):
        shown = (headings.get((page, at), " " * bool(LIKE_A_HEADING.match(line)) + line) for at, line in enumerate(own))
        marked.append("\n".join(line for line in shown if line is not None))
    return ["\n" + marked[0], *marked[1:]]


def _headings(lines: list[list[str]], bookmarks: Sequence[Bookmark]) -> dict[tuple[int, int], str | None]:
    """What takes the place of a line of a page. None for the further lines of a heading that wraps."""
    headings: dict[tuple[int, int], str | None] = {}
    printed: dict[int, dict[str, list[_Printed]]] = {}
    unprinted: list[Bookmark] = []
    last = (-1, -1)
    for at, bookmark in enumerate(bookmarks):
        level, title, page = bookmark
        unprinted = [above for above in unprinted if above.level < level]
        found: list[_Printed] = []
        if page is not None and page < len(lines):
            if page not in printed:
                printed[page] = _by_spelling(lines[page])
            found = printed[page].get(_spelling(title)) or printed[page].get(_spelling(_numbered(title)[1]), [])
            found = [each for each in found if not any((page, line) in headings for line in each.lines)]
            found = [each for each in found if (page, each.lines[0]) > last] or found
        if page is None or not found:
            unprinted += [bookmark] if title else []
            continue
        has_namesake = any((other.title, other.page) == (title, page) for other in bookmarks[at + 1 : at + 2])
        best = found[0] if has_namesake else max(found, key=lambda each: _likeness(each, title))
        # Without the bookmarks above it, a section would fall under the chapter before.
        written = [f"{'#' * above.level} {above.title}" for above in unprinted]
        headings |= dict.fromkeys((page, line) for line in best.lines)
        headings[page, best.lines[0]] = "\n".join([*written, f"{'#' * level} {_heading(best, title)}"])
        unprinted, last = [], (page, best.lines[0])
    return headings


def _contents(lines: list[list[str]], bookmarks: Sequence[Bookmark]) -> list[tuple[int, int]]:
    """The lines like `10.8 Log files . . . . 105`. Unlike prices, their numbers all lie as far from the true pages."""
    pages_of = defaultdict(set)
    for _, title, page in bookmarks:
        if page is not None:
            for form in (title, _numbered(title)[1]):
                pages_of[_spelling(form)].add(page)
    by_offset = defaultdict(list)
    for listed_on, own in enumerate(lines):
        for at, line in enumerate(own):
            end, _, number = line.rstrip().rpartition(".")
            if end.replace(" ", "").endswith("...") and PAGE_NUMBER.fullmatch(number):
                for first in range(max(0, at + 1 - MOST_LINES_A_HEADING), at + 1):
                    title = _numbered(single_line(" ".join([*own[first:at], end])))[1]
                    for page in islice(pages_of.get(_spelling(title), ()), MOST_NAMESAKES):
                        by_offset[page - int(number)].append([(listed_on, each) for each in range(first, at + 1)])
    listed = max(by_offset.values(), key=len, default=[])
    return list(chain(*listed)) if len(listed) >= FEWEST_IN_CONTENTS else []


def _by_spelling(lines: list[str]) -> dict[str, list[_Printed]]:
    found = defaultdict(list)
    for start in (at for at, line in enumerate(lines) if _spelling(line)):
        for end in range(start + 1, min(start + MOST_LINES_A_HEADING, len(lines)) + 1):
            text = single_line(" ".join(lines[start:end]))
            for number, words in dict.fromkeys([("", text), _numbered(text), _numbered(text, LABEL)]):
                # A number on a line of its own may be the page's.
                if len(number) < len(single_line(lines[start])) and (spelling := _spelling(words)):
                    found[spelling].append(_Printed(range(start, end), number, words))
    return {spelling: namesakes[:MOST_NAMESAKES] for spelling, namesakes in found.items()}


def _numbered(text: str, number: re.Pattern[str] = NUMBER) -> tuple[str, str]:
    end = found.end() if (found := number.match(text)) else 0
    return text[:end].strip(), text[end:]


def _spelling(text: str) -> str:
    return NOT_SPELLING.sub("", unicodedata.normalize("NFKC", text).casefold())


def _likeness(printed: _Printed, title: str) -> tuple[bool, bool]:
    """A running header lacks the number, and a sentence's last word has a full stop."""
    return bool(printed.number), printed.words.casefold() == title.casefold()


def _heading(printed: _Printed, title: str) -> str:
    """Two spaces set off a number that is no part of the title. Capitals may be mere styling."""
    words = title if printed.words.casefold() == title.casefold() else printed.words
    return f"{printed.number}  {words}".lstrip()
