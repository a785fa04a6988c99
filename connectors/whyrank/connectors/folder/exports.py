"""A CSV, JSONL or JSON export, streamed a row at a time."""

import csv
import json
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from whyrank.connectors.rows import RowSettings, id_text
from whyrank.fields import TOO_DEEP, typed
from whyrank.filetypes import JSON_TYPES, type_of
from whyrank.protocol import Document, Skipped, SourceError
from whyrank.tables import delimited_rows
from whyrank.text import clean, encoding_of, single_line

EXPORT_TYPES = JSON_TYPES | {"csv", "tsv"}
SAMPLE_BYTES = 1 << 18
ROWS_ABOVE_HEADER = 20
LARGEST_JSON = 200_000_000
"""Of one value, which unlike JSONL cannot be streamed."""

Rows = Iterator[tuple[str, dict[str, Any] | str]]
"""Each with its place. A string says what is wrong with it."""


def read_export(path: Path, prefix: str, settings: RowSettings) -> Iterator[Document | Skipped]:
    """After the last row, raises if any could not be parsed."""
    before, problem = path.stat(), None
    ids: set[int] = set()
    keys: set[str] = set()
    with path.open(encoding=_encoding(path), errors="replace", newline="") as file:
        for place, row in _json_rows(file) if type_of(path.name) in JSON_TYPES else _table_rows(file, settings):
            if isinstance(row, str):
                problem = problem or f"{place} {row}."
                continue
            keys.update(row)
            id_ = clean(id_text(row.get(settings.id_column))).strip()
            if not id_ or hash(id_) in ids:
                yield Skipped(f"{prefix}({place})", "row that repeats an id" if id_ else "row without an id")
            else:
                ids.add(hash(id_))
                yield settings.document(prefix + id_, row)
    if problem:
        raise SourceError(problem)
    if keys:
        settings.check_columns(keys)
    if (before.st_mtime_ns, before.st_size) != ((after := path.stat()).st_mtime_ns, after.st_size):
        raise SourceError("it was still being written.")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, SAMPLE_BYTES), b"")
        telling = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
        encoding = "utf-8" if telling is None else encoding_of(telling + file.readline(SAMPLE_BYTES))
    if encoding is None:
        raise SourceError("it is not a text file.")
    return encoding


def _table_rows(file: TextIO, settings: RowSettings) -> Rows:
    named = {name.casefold(): name for names in settings.named_columns().values() for name in names}
    rows, number = enumerate(delimited_rows(file, has_tabs=type_of(file.name) == "tsv"), 1), 0
    try:
        top = list(islice(rows, ROWS_ABOVE_HEADER))
        headers = [[named.get(name.casefold(), name) for name in map(single_line, map(clean, row))] for _, row in top]
        if not any(map(any, headers)):
            return
        at = headers.index(max(headers, key=lambda names: (len({*names} & {*named.values()}), sum(map(bool, names)))))
        settings.check_columns(header := headers[at])
        for number, cells in chain(top[at + 1 :], rows):
            if any(cell.strip() for cell in cells[len(header) :]):
                yield f"row {number}", "has more cells than the header. Put quotes around text that holds the delimiter"
            elif any(cell.strip() for cell in cells) and cells != top[at][1]:
                yield f"row {number}", _by_column(header, cells, named.values())
    except csv.Error as error:
        yield f"a row after row {number}", f"is broken ({error}). Check its quotation marks"


def _by_column(header: list[str], cells: list[str], kept_as_text: Collection[str]) -> dict[str, Any]:
    """Columns of one name, as some trackers export comments and labels, make a list."""
    values: dict[str, list[Any]] = {name: [] for name in header if name}
    for at, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        if cell.strip():
            values.setdefault(name or f"column {at}", []).append(cell if name in kept_as_text else typed(cell.strip()))
    return {name: found if len(found) > 1 else found[0] if found else "" for name, found in values.items()}


def _json_rows(file: TextIO) -> Rows:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    if (first := next(lines, None)) is None:
        return
    if isinstance(_parsed(first[1]), dict) and type_of(file.name) != "json":
        yield from ((f"line {number}", _object(_parsed(line))) for number, line in chain([first], lines))
        return
    file.seek(0)
    text = file.read(LARGEST_JSON + 1)
    if len(text) > LARGEST_JSON:
        raise SourceError(f"it is over {LARGEST_JSON // 10**6} MB, and not one object a line. Export it as JSONL.")
    value = _parsed(text)
    if isinstance(value, str) and not text.lstrip().startswith("["):  # Lines after all, or a broken first one.
        yield from ((f"line {n}", _object(_parsed(line))) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        return
    if isinstance(value, dict):  # As APIs answer: {"tickets": [...], "count": 2}.
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
        value = lists[0] if len(lists) == 1 and "id" not in value else [value]
    if not isinstance(value, list):
        yield "it", _object(value)
    else:
        yield from ((f"item {number}", _object(item)) for number, item in enumerate(value, 1))


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text.removeprefix("\ufeff"), strict=False)
    except RecursionError:
        return f"is not valid JSON ({TOO_DEEP})"
    except ValueError as error:
        return f"is not valid JSON ({error})"
    return None if isinstance(value, str) else value


def _object(value: Any) -> dict[str, Any] | str:
    is_problem = isinstance(value, str) and value.startswith("is not valid JSON")
    return value if isinstance(value, dict) or is_problem else "is not a JSON object"
