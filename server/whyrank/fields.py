"""Other systems' values as fields that `where` can use."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from whyrank.records import Scalar
from whyrank.text import clean, single_line, whole

MOST_FIELDS = 100
MOST_VALUES = 100
LONGEST_NAME = 64
LONGEST_VALUE = 2000
DEEPEST_NESTING, DEEPEST_TEXT = 3, 100
TOO_DEEP = f"nested over {DEEPEST_TEXT} levels deep"
NOT_IN_A_NAME = re.compile(r"[=!<>~\x00-\x1f]")
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{0,5}[1-9])?")


def as_fields(values: Mapping[Any, Any]) -> dict[str, Scalar | list[Scalar]]:
    """Nested objects get dotted names. What is empty or binary is left out."""
    fields: dict[str, Scalar | list[Scalar]] = {}
    for name, value in islice(_flattened(values, "", DEEPEST_NESTING), 10 * MOST_FIELDS):
        if isinstance(value, list | tuple):
            field: Scalar | list[Scalar] | None = [
                s for item in value[:MOST_VALUES] if (s := _scalar(item)) is not None
            ]
        else:
            field = _scalar(value)
        if field is not None and field != [] and len(fields) < MOST_FIELDS:
            fields[field_name(name)] = field
    fields.pop("", None)
    return fields


def field_name(name: str) -> str:
    return name[:LONGEST_NAME] if name.isidentifier() and name.isascii() else _usable_name(name)


def typed(text: str) -> Scalar:
    """A number or a boolean, where that loses nothing: 007 and 3.10 stay text."""
    if PLAIN_NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return {"true": True, "false": False}.get(text.lower(), text) if len(text) < 6 else text


def as_text(value: object, depth: int = DEEPEST_TEXT) -> str:
    """A cell or a column's value, as a person would write it."""
    if isinstance(value, str):
        return value
    if depth < 0:
        raise RecursionError(TOO_DEEP)
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {text}" for name, inner in value.items() if (text := as_text(inner, depth - 1)))
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, (as_text(item, depth - 1) for item in value)))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) < 1e18
        return str(int(value)) if is_whole else f"{value:.15g}" if math.isfinite(value) else ""
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None or isinstance(value, bytes | memoryview) else str(value)


def _usable_name(name: str) -> str:
    return NOT_IN_A_NAME.sub("_", single_line(clean(name)))[:LONGEST_NAME].strip()


def _flattened(values: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{prefix}{name}.", depth - 1)
        else:
            yield f"{prefix}{name}", value


def _scalar(value: object) -> Scalar | None:
    if isinstance(value, str):
        return whole(value[:LONGEST_VALUE].strip()) or None
    if isinstance(value, int):
        return value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return None if isinstance(value, dict | list) else as_text(value) or None
