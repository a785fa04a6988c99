"""The `where` language, and the forms in which a field's value can be compared."""

import math
import re
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import product
from typing import Literal
from unicodedata import normalize

from whyrank.durations import SECONDS_A_DAY
from whyrank.errors import InvalidInputError
from whyrank.globs import matches_steps
from whyrank.records import Scalar

BUILT_IN_FIELDS = ("modified", "path", "title", "type")
OPERATOR_CHARACTERS = "=!<>~"
CONDITION = re.compile(r"([^=!<>~]+)(!=|!~|>=|<=|==|=|>|<|~)(?![=<>~])(.*)", re.DOTALL)
FURTHER_CONDITION = r"\s(?:and|or|&&|\|\|)\s+[\w.]+\s*[=!<>~]"
CHOICE = re.compile(r"\{([^{},]*,[^{}]*)\}")
MOST_SPELLINGS = 64
NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
WITH_A_TIME = re.compile(DAY.pattern + ".")
MAY_BE_LOCAL = re.compile(r"(?=.*\d)[\w\s.,/:$€£-]{2,30}")
WITH_A_POINT = re.compile(r"-?(?:\d{1,3}(?:[, ]\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,}|\d{1,3}(?: \d{3})+|\d+(?:\.\d+)?)")
WITH_A_COMMA = re.compile(r"-?(?:\d{1,3}(?:[. ]\d{3})+,\d+|\d+,(?:\d{1,2}|\d{4,}))")
LOCAL_DAYS = ("%Y-%m", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
HAS_A_YEAR = re.compile(r"\d{4}-\d\d|\d{4}/\d\d?/\d\d?|[\w., ]{4,14}[. ]\d{4}")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

type Kind = Literal["instant", "number", "text"]


@dataclass(frozen=True, slots=True)
class Value:
    """One value as text, and as a number or an instant if it reads as one."""

    text: str
    number: float | None
    instant: float | None

    @classmethod
    def of(cls, value: Scalar) -> Value:
        text = normalize("NFC", str(value).strip())
        number = float(text) if NUMBER.fullmatch(text) else math.nan
        return cls(text.casefold(), number if math.isfinite(number) else None, _instant(text))

    @classmethod
    def of_field(cls, value: Scalar) -> Value:
        """A value may also be written as spreadsheets write it, where that can mean only one thing."""
        plain = cls.of(value)
        if plain.number is not None or plain.instant is not None or not MAY_BE_LOCAL.fullmatch(plain.text):
            return plain
        return cls(plain.text, _local_number(plain.text), _local_day(plain.text))


@dataclass(frozen=True, slots=True)
class Condition:
    field: str
    operator: str
    value: Value
    is_of_absence: bool = False
    """As in `assignee=null`."""

    @property
    def is_ordering(self) -> bool:
        return self.operator[0] in "<>"

    @property
    def needs_comparable_values(self) -> bool:
        """Unlike one that may just as well be met by its text, as `path=2026/03/14` is."""
        return self.is_ordering or bool(self.period and not self.is_glob and DAY.match(self.value.text))

    @property
    def kind(self) -> Kind:
        """What its value is compared as."""
        return "instant" if self.period else "text" if self.value.number is None else "number"

    def with_prefixes(self, prefixes: Sequence[str]) -> list[Condition]:
        """A path may count from its source, or from any of these folders in it."""
        if self.field != "path" or self.is_ordering:
            return [self]
        return [
            replace(self, value=Value.of(prefix + self.value.text.removeprefix("./"))) for prefix in ("", *prefixes)
        ]

    @property
    def is_glob(self) -> bool:
        """Nobody who writes `path!=tests/**` means a file of that name."""
        return "~" in self.operator or (self.field == "path" and self.operator[0] in "!=" and "*" in self.value.text)

    @property
    def period(self) -> tuple[float, float] | None:
        """The half-open span that a date stands for: a whole month or day in UTC, or one second."""
        start = self.value.instant
        if start is None:
            return None
        if MONTH.fullmatch(self.value.text):
            return start, start + SECONDS_A_DAY * monthrange(*map(int, self.value.text.split("-")))[1]
        return start, start + (1 if WITH_A_TIME.match(self.value.text) else SECONDS_A_DAY)


def parse_condition(text: str, field: str | None = None) -> Condition:
    """`field` is the one that the text means, if it names it in another case."""
    match = CONDITION.fullmatch(text.strip())
    if not match or not match[3].strip():
        raise InvalidInputError(
            f"Cannot read the filter {text!r}. Write a field, one of = != > >= < <= ~ !~, and a value, "
            "such as status=open, modified>2026-10-01 or path~docs/**. "
            "Quote a value that starts with one of those signs."
        )
    field, operator, literal = field or match[1].strip(), match[2].replace("==", "="), match[3].strip()
    quote = literal[0] if len(literal) > 1 and literal[0] == literal[-1] and literal[0] in "\"'" else ""
    literal = literal.removeprefix(quote).removesuffix(quote)
    if re.search(quote + FURTHER_CONDITION, literal, re.IGNORECASE):  # As in a='x' and b='y'.
        raise InvalidInputError(
            f"The filter {text!r} holds several conditions. Give each as a string of its own: "
            "all must hold, and several = on one field mean any of them. If it is one value, quote it."
        )
    value = Value.of_field(literal.removeprefix(".") if field == "type" else literal)
    condition = Condition(field, operator, value, operator in ("=", "!=") and value.text == "null" and not quote)
    if condition.is_glob:
        _spellings(value.text)
    elif value.instant is None and (field == "modified" or (condition.is_ordering and DAY.match(literal))):
        raise InvalidInputError(f"The filter {text!r} needs a date such as 2026-10-01 or 2026-10-01T09:30:00Z.")
    return condition


def matches_glob(pattern: str, text: str) -> bool:
    """`~`: a pattern without wildcards may stand anywhere in the text. In one with a slash, `*` stops at slashes."""
    return any(_matches(spelling, text) for spelling in _spellings(pattern))


@lru_cache(maxsize=256)
def _spellings(pattern: str) -> list[str]:
    """One for each pick from the likes of `{yml,yaml}`, and the pattern itself, since text may hold braces."""
    options = [piece.split(",") if at % 2 else [piece] for at, piece in enumerate(CHOICE.split(pattern))]
    if math.prod(map(len, options)) > MOST_SPELLINGS:
        raise InvalidInputError(f"The braces in a filter may stand for up to {MOST_SPELLINGS} patterns.")
    return list(filter(None, dict.fromkeys([*map("".join, product(*options)), pattern])))


def _matches(pattern: str, text: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return pattern in text
    pattern = pattern.replace("[", "[[]")  # Brackets are common in routes and titles.
    if "/" not in pattern:
        return fnmatchcase(text, pattern)
    return matches_steps(pattern.split("/"), text.split("/"))


def format_instant(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=int(seconds))).isoformat().replace("+00:00", "Z")


def _local_number(text: str) -> float | None:
    """Not 1,234, which may be either."""
    text = normalize("NFKC", text).strip("$€£ ")
    if WITH_A_POINT.fullmatch(text):
        return float(re.sub("[, ]", "", text))
    return float(re.sub("[. ]", "", text).replace(",", ".")) if WITH_A_COMMA.fullmatch(text) else None


def _local_day(text: str) -> float | None:
    """Not 01/02/2024, which may be either."""
    for form in LOCAL_DAYS if HAS_A_YEAR.fullmatch(text) else ():
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
    return None


def _instant(text: str) -> float | None:
    if not DAY.match(text):
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError, OverflowError:
        return None
