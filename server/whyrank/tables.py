"""Delimited text as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

DELIMITERS = ",;\t|"
SAMPLE_LINES = 200
LONGEST_CELL = 32_000_000
DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')
LOOSE_QUOTE = re.compile(r'(?:^|\t)"(?:[^"]|"")*+"[^\t\r\n]', re.MULTILINE)


def delimited_rows(lines: Iterable[str], *, has_tabs: bool = False, forgives: bool = False) -> Iterator[list[str]]:
    """One list for each row that a spreadsheet would show, empty ones too. `lines` keep their endings.

    Raises `csv.Error` at a quotation mark that is out of place, unless it `forgives`: then no cell spans lines.
    `has_tabs` says what the file's name promises.
    """
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    lines = iter(lines)
    sample = list(islice(lines, SAMPLE_LINES))
    if sample and (declared := DECLARED_DELIMITER.fullmatch(sample[0])):
        delimiter, sample = declared[1], sample[1:]
    elif has_tabs and any("\t" in line for line in sample):
        delimiter = "\t"
    else:
        delimiter = max(DELIMITERS, key=lambda tried: _regularity(sample, tried))
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted("".join(sample), delimiter) else csv.QUOTE_NONE
    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=not forgives)
    if forgives:
        return (row for line in chain(sample, lines) for row in reader([line]))
    return reader(chain(sample, lines))


def is_quoted(text: str, delimiter: str) -> bool:
    """Programs write tab-separated files without quoting, so there a cell may begin with a quotation mark."""
    return delimiter != "\t" or not LOOSE_QUOTE.search(text)


def _regularity(sample: list[str], delimiter: str) -> tuple[int, int]:
    """How many rows have the commonest width of two or more, and that width. A stray delimiter counts for nothing."""
    rows = [row for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() < len(rows) and widths.total() < 2:
        return 0, 0
    return max(((count * 100 // len(rows), width) for width, count in widths.items()), default=(0, 0))
