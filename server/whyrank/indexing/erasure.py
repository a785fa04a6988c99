"""Taking what was deleted out of the files too. It rewrites parts of both indexes, so it is not done at each write."""

import time
from collections.abc import Iterable
from pathlib import Path

from whyrank.indexing.vectors import drop_dead_vectors
from whyrank.indexing.writer import drop_dead_terms
from whyrank.stores.catalog import read_state
from whyrank.stores.index import LOCK_FOLDER, Index

SECONDS_A_DAY = 86400


def erase_traces(index: Index, sources: Iterable[int]) -> bool:
    """Also the files that these sources' connectors keep. False if a reader would not let go of the catalog's log."""
    for source in sources:
        if index.source_folder(source).exists():
            with index.lock(f"source-{source}"):
                index.drop_source_folder(source)
    drop_dead_terms(index)
    drop_dead_vectors(index)
    return index.catalog.empty_log()


def erase_all_traces(index: Index) -> None:
    revision = _removal_revision(index)
    if erase_traces(index, _sources_with_files(index)):
        _mark(index).write_text(revision, "utf-8")


def today() -> int:
    return int(time.time() // SECONDS_A_DAY)


def erase_if_due(index: Index) -> None:
    """Once a day, if anything was deleted or edited since."""
    if not (mark := _mark(index)).exists():
        mark.write_text("0", "utf-8")
    is_due = mark.stat().st_mtime // SECONDS_A_DAY != today() and mark.read_text("utf-8") != _removal_revision(index)
    if is_due and not any(index.is_locked(f"source-{source}") for source in _sources_with_files(index)):
        erase_all_traces(index)


def _mark(index: Index) -> Path:
    return index.folder / LOCK_FOLDER / "erased"


def _removal_revision(index: Index) -> str:
    with index.catalog.read() as db:
        return str(read_state(db).removal_revision)


def _sources_with_files(index: Index) -> list[int]:
    with index.catalog.read() as db:
        return [id_ for (id_,) in db.execute("SELECT id FROM sources") if index.source_folder(id_).exists()]
