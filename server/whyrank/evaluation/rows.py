"""The rows of a CSV, TSV, JSON or JSONL file, with their columns under the names that we use."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from whyrank.errors import InvalidInputError
from whyrank.tables import DELIMITERS, is_quoted
from whyrank.text import clean, decode

LARGEST_FILE = 200_000_000
LINES_ABOVE_HEADER = 20
NOT_BLANK = re.compile(r"\S")
NOT_IN_A_NAME = re.compile(r"[\W_]|\d+$")
"""With a closing number, as in `document 2`."""
ABOVE_JSON = re.compile(r"\A(?:\s*(?:#|//|```).*\n)*+(?=\s*[{\[])|```\s*\Z")
"""Comments, and the fence of text that was copied from a chat."""

type Aliases = Mapping[str, Sequence[str]]
"""For each of our columns, what people call it, likeliest first."""


@dataclass(frozen=True, slots=True)
class Row:
    file: Path
    place: str
    cells: dict[str, list[Any]]
    """Several, for columns such as `document 1` and `document 2`. Empty ones are left out."""
    others: Mapping[str, Any] = field(default_factory=dict)
    """The cells of the other columns, by the names that the file gives them."""

    def text(self, column: str) -> str | None:
        values = self.cells.get(column, [])
        if len(values) > 1 or any(isinstance(value, list | dict) for value in values):
            raise self.error(f"there must be one {column.replace('_', ' ')}, not several")
        return str(values[0]).strip() if values else None

    def error(self, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self.file}, {self.place}: {problem}.")


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise InvalidInputError(f"{file} is over {LARGEST_FILE // 10**6} MB. Give a part of it.")
        text = decode(file.read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}.") from error
    if text is None:
        raise InvalidInputError(f"{file} is not a text file. Save it as CSV or JSONL.")
    return clean(text)


def read_rows(file: Path, text: str, aliases: Aliases, is_enough: Callable[[set[str]], bool]) -> list[Row] | None:
    """None if it is not JSON, and no line near the top names enough of the columns."""
    text = ABOVE_JSON.sub(lambda found: "\n" * found[0].count("\n"), text)
    if text.lstrip().startswith(("{", "[")):
        return list(_json_rows(file, text, aliases))
    lines = text.split("\n", LINES_ABOVE_HEADER)[:LINES_ABOVE_HEADER]
    for above, line in enumerate(lines):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            holds_a_number = any(cell.strip().isdigit() for cell in header)  # As do qrels of query1 and doc1.
            if is_enough(set(_columns(header, aliases))) and not holds_a_number:
                return list(_table_rows(file, text.split("\n", above)[-1], above, delimiter, aliases))
    return None


def _columns(header: Sequence[str], aliases: Aliases) -> dict[str, list[int]]:
    names = [NOT_IN_A_NAME.sub("", name.strip().casefold()) for name in header]
    columns: dict[str, list[int]] = {}
    for column, spellings in aliases.items():
        if spelling := next((spelling for spelling in spellings if spelling in names), None):
            columns[column] = [at for at, name in enumerate(names) if name == spelling]
            names = ["" if name == spelling else name for name in names]
    return columns


def _row(file: Path, place: str, header: Sequence[str], columns: Mapping[str, list[int]], values: Sequence[Any]) -> Row:
    def filled(places: list[int]) -> list[Any]:
        return [values[at] for at in places if at < len(values) and values[at] is not None and str(values[at]).strip()]

    used = {at for places in columns.values() for at in places}
    others = {name: value for at, (name, value) in enumerate(zip(header, values, strict=False)) if at not in used}
    return Row(file, place, {column: filled(places) for column, places in columns.items()}, others)


def _table_rows(file: Path, text: str, above: int, delimiter: str, aliases: Aliases) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted(text, delimiter) else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=True)
    try:
        header = next(reader)
        columns = _columns(header, aliases)
        for values in reader:
            row = _row(file, f"line {above + reader.line_num}", header, columns, values)
            if any(value.strip() for value in values[len(header) :]):
                raise row.error(f"it has more cells than the header. Put quotes around text that holds {delimiter!r}")
            if any(row.cells.values()) and values != header:
                yield row
    except csv.Error as error:
        raise Row(file, f"line {above + reader.line_num}", {}).error(f"{error}. Check its quotation marks") from error


def _json_rows(file: Path, text: str, aliases: Aliases) -> Iterator[Row]:
    decoder, at, line, number = json.JSONDecoder(), 0, 1, 0
    while start := NOT_BLANK.search(text, at):
        line += text.count("\n", at, start.start())
        try:
            value, at = decoder.raw_decode(text, start.start())
            json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair parses, but is not text.
        except (ValueError, RecursionError) as error:
            raise Row(file, f"line {line}", {}).error(f"what begins here is not valid JSON ({error})") from error
        for item in value if isinstance(value, list) else [value]:
            number += 1
            place = f"item {number}" if isinstance(value, list) else f"line {line}"
            if not isinstance(item, dict):
                raise Row(file, place, {}).error("it must be an object")
            yield _row(file, place, list(item), _columns(list(item), aliases), list(item.values()))
        line += text.count("\n", start.start(), at)
