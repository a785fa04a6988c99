"""Taking what was deleted out of the files too. It rewrites parts of both indexes, so it is not done at each write."""

import logging
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from whyrank.config import LOCK_FOLDER
from whyrank.durations import SECONDS_A_DAY
from whyrank.errors import StorageError
from whyrank.indexing.vectors import drop_dead_vectors
from whyrank.indexing.writer import drop_dead_terms
from whyrank.stores.catalog import read_state
from whyrank.stores.index import Index

RETRY_SECONDS = 600

log = logging.getLogger(__name__)


def owe_erasure(index: Index, source: int) -> Path:
    """Returns a mark to delete once it is done. One that stays has the next `forget`, or a server, do it."""
    mark = index.folder / LOCK_FOLDER / f"owed-{secrets.token_hex(4)}.source-{source}"
    try:
        mark.touch()
    except OSError as error:
        raise StorageError(f"Cannot write to the index in {index.folder}: {error.strerror}.") from error
    return mark


def erase_traces(index: Index, sources: Iterable[int]) -> bool:
    """Also the files that these sources' connectors keep. False if a reader would not let go of the catalog's log."""
    for source in sources:
        if index.source_folder(source).exists():
            with index.lock(f"source-{source}"):
                index.drop_source_folder(source)
    drop_dead_terms(index)
    drop_dead_vectors(index)
    try:
        with index.lock("write"):
            index.catalog.rewrite(index.closing)
    finally:  # Half a rewrite would keep a full disk full.
        is_empty = index.catalog.empty_log(index.closing)
    return is_empty


def erase_all_traces(index: Index) -> None:
    with index.lock("write"):  # Under which a removal and its mark are made.
        revision, owed = _removal_revision(index), _owed(index)
    if erase_traces(index, _sources_with_files(index)):
        _last_erasure(index).write_text(revision, "utf-8")
        for mark in owed:
            mark.unlink(missing_ok=True)


def erase_if_owed(index: Index) -> bool:
    """Whether none is owed any longer."""
    if _owed(index):
        erase_all_traces(index)
    return not _owed(index)


def erase_if_due(index: Index) -> None:
    """Once a day if anything was deleted or edited since, and sooner after a `forget` that was cut short."""
    now, last = time.time(), _last_erasure(index)
    if not last.exists():
        last.write_text("0", "utf-8")
        if _removal_revision(index) != "0":  # By commands, at any time before.
            os.utime(last, (0, 0))
    tried = last.stat().st_mtime
    is_due = tried // SECONDS_A_DAY != now // SECONDS_A_DAY and last.read_text("utf-8") != _removal_revision(index)
    is_owed = now - tried > RETRY_SECONDS and any(_is_stale(mark, now) for mark in _owed(index))
    if (is_due or is_owed) and not any(index.is_locked(f"source-{source}") for source in _sources_with_files(index)):
        last.touch()
        try:
            if not is_owed:
                owe_erasure(index, 0)
            erase_all_traces(index)
        except StorageError as error:
            log.warning("Deleted text is not yet erased from the index's files. %s", error)


def _owed(index: Index) -> list[Path]:
    """But not by a sync that is still running."""
    return [mark for mark in (index.folder / LOCK_FOLDER).glob("owed-*") if not index.is_locked(mark.suffix[1:])]


def _is_stale(mark: Path, now: float) -> bool:
    """Or else its maker is still at work."""
    try:
        return now - mark.stat().st_mtime > RETRY_SECONDS
    except FileNotFoundError:
        return False


def _last_erasure(index: Index) -> Path:
    """Holds the revision that was erased, and has the time of the last try."""
    return index.folder / LOCK_FOLDER / "erased"


def _removal_revision(index: Index) -> str:
    with index.catalog.read() as db:
        return str(read_state(db).removal_revision)


def _sources_with_files(index: Index) -> list[int]:
    with index.catalog.read() as db:
        return [id_ for (id_,) in db.execute("SELECT id FROM sources") if index.source_folder(id_).exists()]
