"""An index folder: its stores, and the locks that let any number of processes share it."""

import logging
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout

from whyrank.config import CATALOG_FILE, LOCK_FOLDER
from whyrank.errors import ClosedError, DamagedError, StorageError
from whyrank.stores.catalog import Catalog
from whyrank.stores.keywords import KeywordIndex
from whyrank.stores.migrations import FORMAT
from whyrank.stores.right_of_way import RightOfWay
from whyrank.stores.spaces import Space
from whyrank.stores.table_worker import TABLE_WORKERS, TableInWorker
from whyrank.stores.vector_copy import VectorCopy
from whyrank.stores.vector_table import VectorTable

KEYWORD_FOLDER = "keywords"
FOLDER_LITTER = frozenset({"lost+found", "desktop.ini", "Thumbs.db"})
LOCK_POLL_SECONDS = 0.004

log = logging.getLogger(__name__)


class Index:
    def __init__(self, folder: Path, *, may_create: bool = True) -> None:
        if not may_create and not os.path.exists(folder / CATALOG_FILE):
            raise StorageError(f"There is no index in {folder}. Check --index or --config.")
        self.folder = folder
        self.closing = threading.Event()
        self.process = secrets.token_hex(8)
        """Names this opening of the index in leases and jobs."""
        self.catalog = Catalog(folder / CATALOG_FILE)
        self.writing_here = threading.Lock()
        """Held through each write of this process, so that closing never cuts one short."""
        self.right_of_way = RightOfWay()
        self.is_served = False
        self.repairs: dict[str, None] = {}
        """What this process found damaged and made again."""
        self._copies: dict[int, VectorCopy] = {}
        self._tables: dict[int, VectorTable] = {}
        self._announcing = threading.Lock()
        self._opening_table = threading.Lock()
        self._presence = FileLock(self._lock_file(f"process-{self.process}"), thread_local=False)
        try:
            self._open_catalog()
            self.keywords: KeywordIndex = self._open_keywords()
        except OSError as error:
            raise StorageError(f"Cannot use {folder} as an index: {error.strerror}. Choose another --index.") from error

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes other threads and processes alike. The system frees it when its holder dies."""
        lock = FileLock(self._lock_file(name))
        try:
            lock.acquire(poll_interval=LOCK_POLL_SECONDS, cancel_check=self.closing.is_set)
        except Timeout:
            raise ClosedError("whyrank closed while waiting for the index.") from None
        except OSError as error:
            raise StorageError(f"Cannot lock the index in {self.folder}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def is_locked(self, name: str) -> bool:
        try:
            with FileLock(self._lock_file(name), blocking=False):
                return False
        except Timeout:
            return True

    def announce_process(self) -> None:
        """From now until it closes or dies, `is_running` says yes of this process."""
        with self._announcing:
            if not self._presence.is_locked:
                self._presence.acquire()

    def is_running(self, process: str) -> bool:
        file = self._lock_file(f"process-{process}")
        if file.exists() and self.is_locked(file.stem):
            return True
        file.unlink(missing_ok=True)
        return False

    def report_repair(self, what: str) -> None:
        log.warning("%s", what)
        self.repairs[what] = None

    def mend_keywords(self) -> KeywordIndex:
        """If it will not open, empty it for the next flush to rebuild. The caller holds the write lock."""
        folder = self.folder / KEYWORD_FOLDER
        with suppress(DamagedError):
            if KeywordIndex.exists(folder):
                self.keywords = KeywordIndex(folder)
                self.keywords.drop_strays()
                return self.keywords
        with self.catalog.write() as db:
            if db.execute("UPDATE state SET analysis = '' WHERE analysis != ''").rowcount:
                self.report_repair("The keyword index was missing or damaged, so it was made again from the catalog.")
        shutil.rmtree(folder, ignore_errors=True)
        self.keywords = KeywordIndex(folder)
        return self.keywords

    def close_tables(self) -> None:
        self._tables = {}

    def vector_copy(self, space: Space) -> VectorCopy:
        if space.id not in self._copies:
            self._copies[space.id] = VectorCopy(self.space_folder(space.id), space.dimensions)
        return self._copies[space.id]

    def vector_table(self, space: Space) -> VectorTable:
        with self._opening_table:
            if space.id not in self._tables:
                self._tables[space.id] = VectorTable(self.space_folder(space.id), space.dimensions)
            return self._tables[space.id]

    def table_to_write(self, space: Space) -> VectorTable:
        if self.is_served and space.id not in self._tables:
            return cast(VectorTable, TableInWorker(self.space_folder(space.id), space.dimensions))
        return self.vector_table(space)

    def has_table_to_open(self, space: Space) -> bool:
        return space.id not in self._tables and any(self.space_folder(space.id).glob("*.lance"))

    def delete_spaces_except(self, kept: set[int]) -> None:
        """The caller holds the vector lock. What Windows will not delete while it is mapped goes next time."""
        self._copies = {space: copy for space, copy in self._copies.items() if space in kept}
        self._tables = {space: table for space, table in self._tables.items() if space in kept}
        for folder in set(self.folder.glob("vectors-*")) - set(map(self.space_folder, kept)):
            shutil.rmtree(folder, ignore_errors=True)

    def space_folder(self, space: int) -> Path:
        return self.folder / f"vectors-{space}"

    def source_folder(self, source: int) -> Path:
        return self.folder / f"source-{source}"

    def drop_source_folder(self, source: int) -> None:
        """The caller holds the source's lock."""
        folder = self.source_folder(source)
        for file in folder.rglob("*") if os.name == "nt" else ():
            file.chmod(0o700)  # Git's objects are read-only, which keeps Windows from deleting them.
        if folder.exists():
            shutil.rmtree(folder)

    def close(self) -> None:
        self.closing.set()
        TABLE_WORKERS.end(busy_ones_too=False)
        if self._presence.is_locked:
            self._presence.release(force=True)
            self._lock_file(f"process-{self.process}").unlink(missing_ok=True)
        with self.writing_here:
            self.catalog.close()

    def _lock_file(self, name: str) -> Path:
        return self.folder / LOCK_FOLDER / f"{name}.lock"

    def _open_catalog(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {name for name in os.listdir(self.folder) if not name.startswith(".")} - FOLDER_LITTER
        if CATALOG_FILE not in names and names - {LOCK_FOLDER}:
            raise StorageError(
                f"{self.folder} holds other files and no whyrank index. Give --index an empty or new folder."
            )
        if not os.access(self.folder, os.W_OK):
            raise StorageError(
                f"The index in {self.folder} is read-only, and even a search needs to write its locks. "
                "Copy the folder to a place that you may write to, and name that with --index."
            )
        if CATALOG_FILE in names and (found := self.catalog.stored_format()) > FORMAT:
            self.catalog.close()
            raise StorageError(
                f"The index in {self.folder} has format {found}, and this whyrank reads up to {FORMAT}. "
                "Upgrade whyrank."
            )
        if self.folder.stat().st_mode & 0o077:
            self.folder.chmod(0o700)
        (self.folder / LOCK_FOLDER).mkdir(exist_ok=True)
        if CATALOG_FILE not in names or not found:
            with self.lock("write"):
                if not self.catalog.stored_format():
                    self.catalog.create()
        if self.catalog.stored_format() < FORMAT:
            for outdated in self.folder.glob("vectors-*/copy.f32"):  # Until format 5. The table has the same vectors.
                outdated.unlink(missing_ok=True)
            self.catalog.migrate()

    def _open_keywords(self) -> KeywordIndex:
        with suppress(DamagedError):
            if KeywordIndex.exists(folder := self.folder / KEYWORD_FOLDER):
                return KeywordIndex(folder)
        with self.lock("write"):
            return self.mend_keywords()
