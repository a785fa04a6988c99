"""The user's query as a table to select from, which no statement that writes can be."""

import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import takewhile
from typing import Any
from uuid import UUID

from whyrank.connectors.rows import RowSettings

ROWS_A_FETCH = 1000
EMPTY_ID = "(empty)"
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|(\$\w*\$)(?s:.*?)\1|(?P<comment>--.*|/\*(?s:.*?)\*/)|\S""")
FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "UUID": UUID,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "bytes": bytes.fromhex,
    "memoryview": bytes.fromhex,
}

Row = dict[str, Any]


class Table:
    def __init__(self, sql: Any, connection: Any, query: str, settings: RowSettings, cursor: str | None) -> None:
        self._sql, self._connection = sql, connection
        query = _without_terminator(query).replace(":", r"\:")  # A colon would start a parameter.
        self._query = sql.text(query + "\n").columns().subquery("q")
        self.names = list(
            connection.execute(sql.select(sql.text("*")).select_from(self._query).where(sql.false())).keys()
        )
        settings.check_columns(self.names)
        self._id, self.cursor = self._column(settings.id_column), self._column(cursor or "")

    def rows(
        self, condition: Any = None, order: Any = None, limit: int | None = None, names: Sequence[str] = ()
    ) -> Iterator[Row]:
        names = names or self.names
        return (dict(zip(names, values, strict=True)) for values in self.values(names, condition, order, limit))

    def values(
        self, names: Sequence[str], condition: Any = None, order: Any = None, limit: int | None = None
    ) -> Iterator[Sequence[Any]]:
        select = self._select(*map(self._column, names)).where(self._id.is_not(None)).order_by(order).limit(limit)
        select = select if condition is None else select.where(condition)
        with self._connection.execute(select.execution_options(yield_per=ROWS_A_FETCH)) as result:
            parts = result.partitions()
            for part in _spooled(parts) if self._connection.dialect.name == "sqlite" else parts:
                yield from part

    def count(self, *conditions: Any) -> int:
        return int(
            self._connection.execute(self._select(self._sql.func.count(self._id)).where(*conditions)).scalar_one()
        )

    def counts(self) -> tuple[int, int, int]:
        """Of all rows, of those with an id, and of different ids."""
        count = self._sql.func.count
        total, with_id, distinct = self._connection.execute(
            self._select(count(), count(self._id), count(self._id.distinct()))
        ).one()
        return total, with_id, distinct

    def among(self, ids: Sequence[str]) -> Any:
        """An id must go back as the type that it came in, or a row that is there would pass for deleted."""
        sample = self._connection.execute(self._select(self._id).where(self._id.is_not(None)).limit(1)).scalar()
        is_mixed = self._connection.dialect.name == "sqlite"  # There each row has a type of its own.
        kinds = ("str", "int", "float", "bytes") if is_mixed else (type(sample).__name__,)
        values = []
        for kind in kinds:
            for id_ in ids:
                with suppress(ValueError, ArithmeticError):
                    value = from_text(kind, "" if id_ == EMPTY_ID else id_)
                    values += [value] if kind != "int" or abs(value) < 2**63 or len(kinds) == 1 else []
        return self._id.in_(self.untyped(values, expanding=True)) if sample is not None else self._sql.false()

    def untyped(self, value: Any, **options: bool) -> Any:
        """So that the database reads it as the column's own type."""
        return self._sql.bindparam(None, value, _untyped(self._sql), **options)

    def _column(self, name: str) -> Any:
        """Quoted, since SQLAlchemy misses some reserved words. Not where it has changed the case, as for Oracle."""
        is_as_stored = not self._connection.dialect.requires_name_normalize
        return self._sql.column(self._sql.quoted_name(name, is_as_stored or None))

    def _select(self, *columns: Any) -> Any:
        return self._sql.select(*columns).select_from(self._query)


def _without_terminator(query: str) -> str:
    """Comments may follow the semicolon."""
    words = [token for token in TOKEN.finditer(query) if not token["comment"]]
    ending = list(takewhile(lambda token: token[0] == ";", reversed(words)))
    return query[: ending[-1].start()] if ending else query.rstrip().rstrip(";")


@cache
def _untyped(sql: Any) -> Any:
    """With no type at all, SQLAlchemy would infer one from the value, and cast to it."""
    return type("Untyped", (sql.types.UserDefinedType,), {"cache_ok": True})()


def _spooled(parts: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """SQLite shuts out writers while it is read, so it is read at full speed into a nameless file."""
    with tempfile.SpooledTemporaryFile(1 << 22) as spool:
        for part in parts:
            pickle.dump(list(map(tuple, part)), spool)
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)


def from_text(kind: str, text: str) -> Any:
    return FROM_TEXT.get(kind, str)(text)
