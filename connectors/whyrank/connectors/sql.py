"""The rows of a query, through SQLAlchemy, in transactions that cannot write."""

import hashlib
import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice
from typing import Any
from uuid import UUID

from whyrank.arguments import Name
from whyrank.connectors.rows import RowSettings, id_text
from whyrank.errors import choices
from whyrank.paths import resolve_path
from whyrank.protocol import Checkpoint, Connector, Deleted, Document, Entry, Found, Skipped, SourceError, require
from whyrank.replies import counted

ROWS_A_FETCH = 1000
IDS_A_QUERY = 500
OVERLAP_ROWS, OVERLAP_VERSIONS = 500, 5000
"""Read again behind the cursor, whole or without text, since a transaction that commits late has an older time."""
CONNECT_SECONDS = 15
READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SELECT set_config('transaction_read_only', 'on', true), set_config('lock_timeout', '30s', true)",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
}
PACKAGES = {"mysqldb": "mysqlclient", "mysqlconnector": "mysql-connector-python", "mariadbconnector": "mariadb"}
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


class SqlSettings(RowSettings):
    url: Name
    query: str
    cursor: Name | None = None

    def address(self) -> Any:
        return self.url

    def named_columns(self) -> dict[str, list[str]]:
        return super().named_columns() | {"cursor": [self.cursor] if self.cursor else []}


class SqlConnector(Connector):
    Settings = SqlSettings
    settings: SqlSettings

    def listing(self) -> Iterator[Found | Checkpoint]:
        """The first time, whole rows in the cursor's order. After that, only what tells whether they changed."""
        with self._reading() as table:
            total, with_id = self._counted(table)
            if total > with_id:
                yield Skipped(f"({counted(total - with_id, 'row')})", "row without an id")
            if not self.settings.cursor:
                yield from map(self._document, table.rows())
            elif not self.context.has_cursor():
                last = yield from self._with_checkpoints(table.rows(order=table.cursor), [None, None, with_id])
                yield Checkpoint(last if last[0] else None)
            else:
                yield from map(self._entry, table.rows(names=self._told(table)))

    def changes(self, cursor: list[Any]) -> Iterator[Found | Checkpoint]:
        """`cursor` is the last value with its type, and the number of rows that there were."""
        kind, value, rows_before = cursor
        with self._reading() as table:
            since, newest_first = table.untyped(_from_text(kind, value)), table.cursor.desc()
            rows, newer = table.count(), table.count(table.cursor > since)
            yield from map(self._document, table.rows(table.cursor <= since, newest_first, OVERLAP_ROWS))
            versions = table.rows(table.cursor <= since, newest_first, OVERLAP_VERSIONS, self._told(table))
            yield from map(self._entry, islice(versions, OVERLAP_ROWS, None))
            # More old rows than there were means one that came late. Far fewer is a deletion to be judged whole.
            is_suspect = rows - newer > rows_before or 2 * rows < rows_before
            last = yield from self._with_checkpoints(
                table.rows(table.cursor > since, table.cursor), [kind, value, rows_before]
            )
            yield Checkpoint([*last[:2], rows], rows, is_suspect)

    def read_many(self, ids: Sequence[str]) -> Iterator[Found]:
        with self._reading() as table:
            for start in range(0, len(ids), IDS_A_QUERY):
                some = ids[start : start + IDS_A_QUERY]
                found = {document.id: document for document in map(self._document, table.rows(table.among(some)))}
                yield from (found.get(id_) or Deleted(id_) for id_ in some)

    def warm_up(self) -> None:
        with self._reading():
            pass

    def check(self) -> str:
        with self._reading() as table:
            return f"The query gives {counted(self._counted(table)[0], 'row')} of {choices(table.names)}."

    def close(self) -> None:
        if "_engine" in vars(self):
            self._engine.dispose()

    def _with_checkpoints(
        self, rows: Iterable[Row], last: list[Any]
    ) -> Generator[Document | Checkpoint, None, list[Any]]:
        """Returns the last cursor."""
        for done, row in enumerate(rows, 1):
            yield self._document(row)
            if (value := row[self.settings.cursor or ""]) is not None:
                last = [type(value).__name__, repr(value) if isinstance(value, float) else id_text(value), last[2]]
            if last[0] and not done % ROWS_A_FETCH:
                yield Checkpoint(last)
        return last

    def _counted(self, table: "_Table") -> tuple[int, int]:
        """All rows, and those with an id."""
        total, with_id, distinct = table.counts()
        if with_id != distinct:
            raise SourceError(
                f"Several rows have the same {self.settings.id_column}. The key id needs a unique column."
            )
        return total, with_id

    def _told(self, table: "_Table") -> list[str]:
        return [name for name in table.names if name not in self._only_text]

    def _entry(self, row: Row) -> Entry:
        return Entry(self._id(row), self._version(row))

    def _document(self, row: Row) -> Document:
        return self.settings.document(self._id(row), row, self._version(row), row.get(self.settings.cursor or ""))

    def _id(self, row: Row) -> str:
        return id_text(row[self.settings.id_column]) or "(empty)"

    def _version(self, row: Row) -> str:
        """Of every column but the text, so that a change of fields or readers shows though the cursor stands still."""
        told = [value for name, value in row.items() if name not in self._only_text]
        return hashlib.blake2b("\0".join(map(_spelled, told)).encode(errors="replace"), digest_size=8).hexdigest()

    @cached_property
    def _only_text(self) -> set[str]:
        others = {name for key, names in self.settings.named_columns().items() if key != "text" for name in names}
        return set(self.settings.text) - others

    @contextmanager
    def _reading(self) -> Iterator["_Table"]:
        sql = require("sqlalchemy", "sql")
        try:
            with self._engine.connect() as connection:  # Never committed.
                if statement := READ_ONLY.get(connection.dialect.name):
                    connection.exec_driver_sql(statement)
                yield _Table(sql, connection, self.settings)
        except sql.exc.DBAPIError as error:  # Its own message would add the statement and its values.
            raise SourceError(str(error.orig).strip().partition("\n")[0]) from error

    @cached_property
    def _engine(self) -> Any:
        sql = require("sqlalchemy", "sql")
        try:
            url = sql.make_url(self.settings.url.replace("postgres://", "postgresql://", 1))
            driver = url.get_driver_name()
        except sql.exc.NoSuchModuleError as error:
            raise SourceError(
                "SQLAlchemy does not know the key url's kind of database. Install its dialect."
            ) from error
        except (sql.exc.ArgumentError, ValueError) as error:
            raise SourceError(
                "The key url is not a database URL, such as postgresql://user:password@host/name."
            ) from error
        if "@" in (url.host or ""):  # The driver's error would quote the rest of the password.
            raise SourceError("The password in the key url holds an @. Write it as %40.")
        if url.get_backend_name() == "sqlite" and not url.query.get("uri"):
            file = resolve_path(url.database or "", self.context.config_folder)
            if not file.is_file():  # SQLite would make an empty one.
                raise SourceError("The SQLite file that the key url names does not exist.")
            url = url.set(database=str(file))
        if driver.startswith("psycopg"):
            url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS), **url.query})
        try:
            return sql.create_engine(url, pool_pre_ping=True)
        except ImportError as error:
            if driver == "psycopg":
                require("psycopg", "postgres")
            raise SourceError(
                f"The database's driver is missing ({error}). Run: pip install {PACKAGES.get(driver, driver)}"
            ) from error


class _Table:
    """The user's query as a table to select from, which no statement that writes can be."""

    def __init__(self, sql: Any, connection: Any, settings: SqlSettings) -> None:
        self._sql, self._connection = sql, connection
        query = settings.query.strip().rstrip(";").replace(":", r"\:")  # A colon would start a parameter.
        self._query = sql.text(query + "\n").columns().subquery("q")
        self.names = list(
            connection.execute(sql.select(sql.text("*")).select_from(self._query).where(sql.false())).keys()
        )
        settings.check_columns(self.names)
        self._id, self.cursor = sql.column(settings.id_column), sql.column(settings.cursor or "")

    def rows(
        self, condition: Any = None, order: Any = None, limit: int | None = None, names: Sequence[str] = ()
    ) -> Iterator[Row]:
        names = names or self.names
        select = self._select(*map(self._sql.column, names)).where(self._id.is_not(None)).order_by(order).limit(limit)
        select = select if condition is None else select.where(condition)
        with self._connection.execute(select.execution_options(yield_per=ROWS_A_FETCH)) as result:
            parts = result.partitions()
            for part in _spooled(parts) if self._connection.dialect.name == "sqlite" else parts:
                yield from (dict(zip(names, values, strict=True)) for values in part)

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
        # In SQLite each row has a type of its own.
        kinds = {type(sample).__name__, *(("str", "int") if self._connection.dialect.name == "sqlite" else ())}
        values = []
        for kind in kinds:
            for id_ in ids:
                with suppress(ValueError, ArithmeticError):
                    value = _from_text(kind, "" if id_ == "(empty)" else id_)
                    values += [value] if kind != "int" or abs(value) < 2**63 or len(kinds) == 1 else []
        return self._id.in_(self.untyped(values, expanding=True)) if sample is not None else self._sql.false()

    def untyped(self, value: Any, **options: bool) -> Any:
        """So that the database reads it as the column's own type."""
        return self._sql.bindparam(None, value, _untyped(self._sql), **options)

    def _select(self, *columns: Any) -> Any:
        return self._sql.select(*columns).select_from(self._query)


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


def _from_text(kind: str, text: str) -> Any:
    return FROM_TEXT.get(kind, str)(text)


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else "\1" if value is None else id_text(value)
