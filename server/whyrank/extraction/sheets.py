"""Spreadsheets and CSV: a line for each row, in which every value keeps its column's name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO, StringIO
from itertools import chain, islice, zip_longest

from whyrank.extraction.extracted import ENCRYPTED, Content, Extracted, RefusedError
from whyrank.extraction.packed import opened
from whyrank.fields import as_text
from whyrank.tables import delimited_rows
from whyrank.text import clean, single_line

ROWS_ABOVE_HEADER = 20
LONGEST_NAME = 100
AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)[-+(]?[$€£]?\d[\d.,]*[%)]?")
"""Years do name columns."""


def read_delimited(content: Content) -> Extracted:
    return Extracted(_table(delimited_rows(StringIO(clean(content.text())))), "rows")


def read_workbook(content: Content) -> Extracted:
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum

    if content.data.startswith(b"PK"):
        opened(content)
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
    top = list(islice(rows, ROWS_ABOVE_HEADER))
    header = _header_row(top)
    names = [] if header is None else top[header]
    for at, row in enumerate(chain(top, rows)):
        if header is None or at <= header or row == names:
            yield "; ".join(filter(None, row))
        else:
            cells = zip_longest(names, row, fillvalue="")
            yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)


def _header_row(top: list[list[str]]) -> int | None:
    """The first that is about as full as the table, since titles and notes above it fill a cell or two."""
    filled = [sum(map(bool, row)) for row in top]
    widest = max(filled, default=0)
    at = next((at for at, count in enumerate(filled) if count >= min(widest, 2) and 2 * count > widest - 1), None)
    is_data = at is not None and any(len(cell) > LONGEST_NAME or AMOUNT.fullmatch(cell) for cell in top[at])
    return None if is_data else at
