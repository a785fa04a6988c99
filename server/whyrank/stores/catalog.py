"""The SQLite catalog, which is the truth: both indexes can be rebuilt from it."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from whyrank.access import Exclusion
from whyrank.errors import ClosedError, StorageError
from whyrank.filters import matches_glob
from whyrank.stores.migrations import FORMAT, MIGRATIONS

BUSY_SECONDS = 120
CHECKPOINT_TRIES = 300
STEPS_BETWEEN_CHECKS = 10_000
DAMAGED = "Nothing can rebuild the catalog. Restore a snapshot, or move the index away and ingest again."

type Db = sqlite3.Connection
type Revision = Literal["document", "removal", "source", "keyword", "vector"]


@dataclass(frozen=True, slots=True)
class State:
    document_revision: int
    removal_revision: int
    source_revision: int
    keyword_revision: int
    vector_revision: int
    analysis: str
    passage_tokens: int | None
    has_queued_keywords: bool


class Catalog:
    """Safe to share between threads: each transaction borrows a connection."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._idle: list[Db] = []
        self._inode: int | None = None
        self._is_closed = False

    def stored_format(self) -> int:
        """0 for a catalog that is yet to be created."""
        with self.read() as db:
            return int(db.execute("PRAGMA user_version").fetchone()[0])

    def create(self) -> None:
        schema = files(__package__).joinpath("schema.sql").read_text("utf-8")
        with self._connection() as db:
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
            db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;")

    def migrate(self) -> None:
        with self._connection() as db:
            db.execute("PRAGMA foreign_keys = OFF")  # Or making a table anew would delete the rows that refer to it.
            try:
                db.execute("BEGIN IMMEDIATE")
                for older in range(db.execute("PRAGMA user_version").fetchone()[0], FORMAT):
                    for statement in MIGRATIONS[older]:
                        db.execute(statement)
                db.execute(f"PRAGMA user_version = {FORMAT}")
                db.commit()
            finally:
                db.rollback()
                db.execute("PRAGMA foreign_keys = ON")

    def read(self) -> AbstractContextManager[Db]:
        """One unchanging picture of the catalog."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[Db]:
        return self._transaction("BEGIN IMMEDIATE")

    def lookups(self) -> AbstractContextManager[Db]:
        """For many small reads over a long time, each of which sees the latest commit."""
        return self._connection()

    def release_free_pages(self) -> None:
        with self._connection() as db:
            db.executescript("PRAGMA incremental_vacuum")

    def rewrite(self, closing: threading.Event) -> None:
        """Deleted rows are zeroed, but not the copies that they left when they moved between pages."""
        with self._connection() as db:
            db.set_progress_handler(closing.is_set, STEPS_BETWEEN_CHECKS)
            try:
                db.executescript("PRAGMA temp_store = FILE; VACUUM")
            except sqlite3.OperationalError:
                if closing.is_set():
                    raise ClosedError("whyrank closed while deleted text was being erased.") from None
                raise
            finally:
                db.set_progress_handler(None, 0)
                db.execute("PRAGMA temp_store = MEMORY")

    def empty_log(self, closing: threading.Event) -> bool:
        """Leave no earlier copy of deleted text in the write-ahead log. False if a reader would not let go of it."""
        with self._connection() as db:
            db.execute("PRAGMA busy_timeout = 50")  # It shuts out all writers while it waits for the readers.
            try:
                for _ in range(CHECKPOINT_TRIES):
                    if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0]["busy"]:
                        return True
                    if closing.wait(0.05):
                        break
                return False
            finally:
                db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def close(self) -> None:
        self._is_closed = True
        with suppress(IndexError):  # A thread that was left behind may be closing them too.
            while True:
                self._idle.pop().close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Db]:
        with self._connection() as db:
            db.execute(begin)
            yield db
            db.commit()

    @contextmanager
    def _connection(self) -> Iterator[Db]:
        if self._is_closed:
            raise ClosedError("This engine is closed.")
        if self._inode is not None and self._inode != _inode_of(self._file):
            raise StorageError(f"The index in {self._file.parent} was deleted or replaced. Restart whyrank.")
        db = None
        try:
            try:
                db = self._idle.pop()
            except IndexError:
                db = self._connect()
            yield db
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
                raise
            is_damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
            advice = DAMAGED if is_damaged else "Check the disk and the permissions."
            raise StorageError(f"Cannot use {self._file}: {error}. {advice}") from error
        finally:
            if db:
                db.rollback()
                self._idle.append(db)
            if self._is_closed:
                self.close()

    def _connect(self) -> Db:
        db = sqlite3.connect(self._file, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        db.row_factory = sqlite3.Row
        # FULL, since after a power cut the catalog must not be behind the indexes.
        db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;"
            "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 1000000; PRAGMA cache_size = -8000;"
        )
        db.create_function("matches_glob", 2, matches_glob, deterministic=True)
        db.create_function(
            "is_excluded", 2, lambda rules, key: Exclusion.from_json(rules).matches(key), deterministic=True
        )
        self._inode = _inode_of(self._file)
        return db


def _inode_of(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except FileNotFoundError:
        return None


def read_state(db: Db) -> State:
    return State(
        *db.execute(
            "SELECT document_revision, removal_revision, source_revision, keyword_revision, vector_revision, analysis,"
            " passage_tokens, EXISTS (SELECT 1 FROM keyword_queue) FROM state"
        ).fetchone()
    )


def bump(db: Db, *revisions: Revision) -> None:
    db.execute("UPDATE state SET " + ", ".join(f"{name}_revision = {name}_revision + 1" for name in revisions))


def document_text(db: Db, document: int) -> str:
    rows = db.execute("SELECT text FROM passages WHERE document = ? ORDER BY start", (document,))
    return "".join(text for (text,) in rows)


def as_json(values: Iterable[int | str]) -> str:
    """For `IN (SELECT value FROM json_each(?))`, which takes any number of values."""
    return json.dumps(list(values))


def integer_columns(
    db: Db, names: list[str], origin: str, parameters: tuple[object, ...] = ()
) -> list[NDArray[np.int64]]:
    """Through one string a column, which is many times faster than a Python tuple a row."""
    row = db.execute(
        f"SELECT {', '.join(f'group_concat({name})' for name in names)} FROM {origin}", parameters
    ).fetchone()
    return [np.fromstring(joined or "", np.int64, sep=",") for joined in row]
