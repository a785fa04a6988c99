"""The rows of a query, through SQLAlchemy, in transactions that cannot write."""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import islice
from typing import Any

from whyrank.arguments import Name
from whyrank.connectors.rows import RowSettings, id_text, is_secret_column, readers_in
from whyrank.connectors.sql.drivers import ON_CONNECTING
from whyrank.connectors.sql.table import EMPTY_ID, Row, Table, from_text
from whyrank.errors import choices
from whyrank.paths import resolve_path
from whyrank.protocol import Checkpoint, Connector, Deleted, Document, Entry, Found, Skipped, SourceError, require
from whyrank.replies import counted

ROWS_A_CHECKPOINT = 1000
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
            since, newest_first = table.untyped(from_text(kind, value)), table.cursor.desc()
            rows, newer = table.count(), table.count(table.cursor > since)
            yield from map(self._document, table.rows(table.cursor <= since, newest_first, OVERLAP_ROWS))
            versions = table.rows(table.cursor <= since, newest_first, OVERLAP_VERSIONS, self._told(table))
            yield from map(self._entry, islice(versions, OVERLAP_ROWS, None))
            yield from self._with_other_readers(table, (table.cursor <= since) | table.cursor.is_(None))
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
            gives = f"The query gives {counted(self._counted(table)[0], 'row')} of {choices(table.names)}."
        named = {name for names in self.settings.named_columns().values() for name in names}
        secret = [name for name in table.names if is_secret_column(name) and name not in named]
        return gives + f" Left out as secret, unless a flag: {choices(secret)}." * bool(secret)

    def close(self) -> None:
        if "_engine" in vars(self):
            self._engine.dispose()

    def _with_checkpoints(
        self, rows: Iterable[Row], last: list[Any]
    ) -> Generator[Document | Skipped | Checkpoint, None, list[Any]]:
        """Returns the last cursor."""
        for done, row in enumerate(rows, 1):
            yield self._document(row)
            if (value := row[self.settings.cursor or ""]) is not None:
                last = [type(value).__name__, repr(value) if isinstance(value, float) else id_text(value), last[2]]
            if last[0] and not done % ROWS_A_CHECKPOINT:
                yield Checkpoint(last)
        return last

    def _with_other_readers(self, table: Table, condition: Any) -> Iterator[Entry]:
        """A change of readers may leave the cursor standing, and must not wait for a listing."""
        if column := self.settings.readers_column:
            indexed, known = self.context.indexed_readers(), cache(readers_in)
            for id_, value in table.values([self.settings.id_column, column], condition):
                key, readers = id_text(id_) or EMPTY_ID, (known if isinstance(value, str) else readers_in)(value)
                if indexed.get(key, readers) != readers:
                    yield Entry(key, "")

    def _counted(self, table: Table) -> tuple[int, int]:
        """All rows, and those with an id."""
        total, with_id, distinct = table.counts()
        if with_id != distinct:
            raise SourceError(
                f"Several rows have the same {self.settings.id_column}. The key id needs a unique column."
            )
        return total, with_id

    def _told(self, table: Table) -> list[str]:
        return [name for name in table.names if name not in self._only_text]

    def _entry(self, row: Row) -> Entry:
        return Entry(self._id(row), self._version(row))

    def _document(self, row: Row) -> Document | Skipped:
        return self.settings.document(self._id(row), row, self._version(row), row.get(self.settings.cursor or ""))

    def _id(self, row: Row) -> str:
        return id_text(row[self.settings.id_column]) or EMPTY_ID

    def _version(self, row: Row) -> str:
        """Of every column but the text, so that a change of fields or readers shows though the cursor stands still."""
        told = [value for name, value in row.items() if name not in self._only_text]
        return hashlib.blake2b("\0".join(map(_spelled, told)).encode(errors="replace"), digest_size=8).hexdigest()

    @cached_property
    def _only_text(self) -> set[str]:
        others = {name for key, names in self.settings.named_columns().items() if key != "text" for name in names}
        return set(self.settings.text) - others

    @contextmanager
    def _reading(self) -> Iterator[Table]:
        sql = require("sqlalchemy", "sql")
        try:
            with self._engine.connect() as connection:  # Never committed.
                if statement := READ_ONLY.get(connection.dialect.name):
                    connection.exec_driver_sql(statement)
                yield Table(sql, connection, self.settings.query, self.settings, self.settings.cursor)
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
        if url.get_dialect().is_async:
            raise SourceError(f"The driver {driver} is asynchronous. Leave +{driver} out of the key url.")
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
            engine = sql.create_engine(url, pool_pre_ping=True)
        except ImportError as error:
            if driver == "psycopg":
                require("psycopg", "postgres")
            raise SourceError(
                f"The database's driver is missing ({error}). Run: pip install {PACKAGES.get(driver, driver)}"
            ) from error
        if driver in ON_CONNECTING:
            sql.event.listen(engine, "connect", ON_CONNECTING[driver])
        return engine


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else "\1" if value is None else id_text(value)
