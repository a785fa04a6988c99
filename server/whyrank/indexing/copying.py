"""A consistent copy of a live index."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from whyrank.config import CATALOG_FILE, LOCK_FOLDER
from whyrank.errors import InvalidInputError, StorageError
from whyrank.indexing.vector_repair import restore_copy
from whyrank.indexing.writer import flush_keywords
from whyrank.replies import SnapshotReply
from whyrank.stores.index import KEYWORD_FOLDER, Index
from whyrank.stores.spaces import active_space, all_spaces, count_queued


def write_snapshot(index: Index, target: Path) -> SnapshotReply:
    """It appears whole or not at all. Searches go on, and writers wait while the keywords and vectors are copied."""
    if target.is_relative_to(index.folder):
        raise InvalidInputError("A snapshot cannot lie inside its index. Choose another folder.")
    if os.path.ismount(target):
        raise InvalidInputError(f"{target} is a mount point, which cannot be replaced. Name a new folder inside it.")
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InvalidInputError(f"{target} is not empty. Give a new folder, so that nothing is overwritten.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            (draft := Path(scratch, "index")).mkdir(mode=0o700)
            reply = _copy(index, draft)
            if target.exists():
                target.rmdir()
            draft.rename(target)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"Cannot write the snapshot {target}: {error}. Check the disk.") from error
    reply["path"] = str(target)
    return reply


def _copy(index: Index, draft: Path) -> SnapshotReply:
    # First, since by these two a folder's listing knows an index and stays out.
    (draft / LOCK_FOLDER).mkdir()
    with closing(sqlite3.connect(draft / CATALOG_FILE, isolation_level=None)) as copy, ExitStack() as reading:
        with index.catalog.read() as db:
            spaces = [space for space in all_spaces(db) if space.model]
        for space in spaces:
            restore_copy(index, space)
        with index.lock("write"), index.lock("vectors"):
            flush_keywords(index)
            db = reading.enter_context(index.catalog.read())
            for folder in [index.folder / KEYWORD_FOLDER, *(index.space_folder(space.id) for space in all_spaces(db))]:
                if folder.is_dir():
                    shutil.copytree(folder, draft / folder.name, ignore=shutil.ignore_patterns("*.lock", "*.draft"))
        db.backup(copy)
        copy.executescript("PRAGMA secure_delete = ON; DELETE FROM jobs; UPDATE state SET lease_holder = NULL;")
        documents, passages = (
            db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("documents", "passages")
        )
        pending = count_queued(db, active_space(db).id, None)
    files = [file for file in draft.rglob("*") if file.is_file()]
    for file in files:
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    size = sum(file.stat().st_size for file in files)
    return SnapshotReply(path="", documents=documents, passages=passages, pending_vectors=pending, bytes=size)
