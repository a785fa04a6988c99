"""Spreadsheets and CSV: a line for each row, in which every value keeps its column's name."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO, StringIO
from itertools import chain, zip_longest

from whyrank.extraction.extracted import ENCRYPTED, Content, Extracted, RefusedError
from whyrank.extraction.markup import read_html
from whyrank.extraction.packed import OLE_SIGNATURE, opened
from whyrank.fields import as_text
from whyrank.tables import delimited_rows
from whyrank.text import clean, single_line

ROWS_ABOVE_HEADER = 20
LONGEST_NAME, LONGEST_HEADER_CELL = 100, 500
COMMENT = re.compile(r"# (?!of )")
AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)[-+(]?[$€£]?\d[\d.,]*[%)]?")
"""Years do name columns."""


def read_delimited(content: Content) -> Extracted:
    text, has_tabs = clean(content.text()), content.type == "tsv"
    try:
        return Extracted(_table(delimited_rows(StringIO(text), has_tabs=has_tabs)), "rows")
    except csv.Error:
        return Extracted(_table(delimited_rows(StringIO(text), has_tabs=has_tabs, forgives=True)), "rows")


def read_workbook(content: Content) -> Extracted:
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum

    if content.data.startswith(b"PK"):
        opened(content)
    elif content.type == "xls" and not content.data.startswith(OLE_SIGNATURE):  # As web applications export.
        return read_html(content) if "<" in content.text()[:20] else read_delimited(content)
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content.data))
    except PasswordError as error:
        raise RefusedError(ENCRYPTED) from error
    except Exception:
        if content.type != "xls":
            opened(content)  # It may know the cause.
        raise
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    tables = ((name, _table(book.get_sheet_by_name(name).to_python(skip_empty_area=False))) for name in names)
    return Extracted("".join(f"\f\n# {single_line(name)}\n{table}" for name, table in tables if table.strip()), "rows")


def _table(rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(_lines([single_line(as_text(cell)) for cell in row] for row in rows)).rstrip() + "\n"


def _lines(rows: Iterator[list[str]]) -> Iterator[str]:
    top, filled = list[list[str]](), 0
    while filled < ROWS_ABOVE_HEADER and (row := next(rows, None)) is not None:
        top.append(row)
        filled += any(row)
    header = _header_row(top)
    names = [] if header is None else [name[:LONGEST_NAME] for name in top[header]]
    for at, row in enumerate(chain(top, rows)):
        if header is None or at <= header or row == names:
            yield "; ".join(filter(None, row))
        else:
            cells = zip_longest(names, row, fillvalue="")
            yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)


def _header_row(top: list[list[str]]) -> int | None:
    """The first that is over half as full as the table, since titles and notes above it fill a cell or two."""
    filled = [0 if row and COMMENT.match(row[0]) else sum(map(bool, row)) for row in top]
    at = next((at for at, count in enumerate(filled) if 2 * count > max(filled)), None)
    if at is None or any(len(cell) > LONGEST_HEADER_CELL for cell in top[at]):
        return None
    amounts = [cell for cell in top[at] if AMOUNT.fullmatch(cell)]
    is_numbering = len(amounts) > 2 and amounts == [str(number) for number in range(1, len(amounts) + 1)]
    return at if not amounts or is_numbering else None
