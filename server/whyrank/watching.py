"""Keeping a server's folders current."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from whyrank.access import Part, is_under
from whyrank.errors import ClosedError
from whyrank.paths import resolve_path, stored_name
from whyrank.stores.index import Index
from whyrank.sync.folders import id_within
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import Syncer

TICK_SECONDS = 0.25
FULL_SYNC_SECONDS = 300
"""Events get lost, and network drives send none."""
POLL_SECONDS = 15
"""When the system has run out of watches."""
MOST_PATHS_SYNCED_SINGLY = 100
FEWEST_DELETED_IN_BULK = 5
"""An editor that saves a file deletes one or two."""
LONGEST_DELETION_SECONDS = 5

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, index: Index, registry: Registry, syncer: Syncer, first_sync: threading.Event | None) -> None:
        self._index, self._registry, self._syncer, self._first_sync = index, registry, syncer, first_sync
        self._thread = threading.Thread(target=self._run, name="whyrank-watcher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        if self._first_sync:
            self._first_sync.wait()
        while not self._index.closing.is_set():
            try:
                self._watch(self._roots())
            except ClosedError:
                return
            except Exception as error:
                log.warning("Cannot watch for changes (%s). Trying again in %d s.", error, POLL_SECONDS)
                self._index.closing.wait(POLL_SECONDS)

    def _roots(self) -> dict[Part, Path]:
        sources, scope = self._registry.current()
        return {part: sources.path_of(part) for part in scope if sources.by_id[part.source].is_folder}

    def _watch(self, roots: dict[Part, Path]) -> None:
        """Returns when the roots have changed. The first turn syncs in full, for what happened before the watch."""
        folders = _folders(roots.values())
        # Single files are looked at on every tick. Watching one would mean watching all of the folder around it.
        stamps = {path: _stamp(path) for path in roots.values() if path not in folders}
        last_full_sync = None
        for events in _with_deletions_whole(self._events(set(folders))):
            if self._roots() != roots or _folders(roots.values()) != folders:
                return
            before, stamps = stamps, {path: _stamp(path) for path in stamps}
            changed = (events or set()) | {path for path in stamps if stamps[path] != before[path]}
            affected = [part for root in roots for part in self._affected(root, changed)] if changed else []
            with self._syncer.catching_up(affected):
                if events is None or last_full_sync is None or time.monotonic() - last_full_sync > FULL_SYNC_SECONDS:
                    self._syncer.sync(list(roots), SyncOptions())
                    last_full_sync = time.monotonic()
                elif affected:
                    self._syncer.sync(affected, SyncOptions())

    def _events(self, folders: set[Path]) -> Iterator[set[Path] | None]:
        """The changed paths, at least once a tick. None when anything may have changed."""
        import watchfiles

        try:
            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=500,
                stop_event=self._index.closing,
                rust_timeout=int(TICK_SECONDS * 1000),
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                if any(change == watchfiles.Change.deleted and Path(path) in folders for change, path in changes):
                    return  # A new folder in its place may even get the same inode.
                yield _to_list({Path(path) for _, path in changes})
        except (OSError, RuntimeError) as error:
            log.warning("Cannot watch for changes (%s). Looking every %d s instead.", error, POLL_SECONDS)
            while not self._index.closing.is_set():
                yield None
                self._index.closing.wait(POLL_SECONDS)

    def _affected(self, root: Part, changed: set[Path]) -> list[Part]:
        sources = self._registry.current()[0]
        if (source := sources.by_id.get(root.source)) is None:
            return []
        tree = self._registry.tree(source, sources)
        prefixes = {tree.affected_by(id_within(source, p)) for p in changed if p.is_relative_to(source.path)}
        prefixes = {prefix for prefix in prefixes if is_under(prefix, root.prefix)}
        # Churn in .git, in build output or in the index itself must cause no writes.
        quiet = {f for f in {prefix.rpartition("/")[0] for prefix in prefixes} if tree.leaves_out(f)}
        prefixes = {prefix for prefix in prefixes if prefix.rpartition("/")[0] not in quiet}
        if len(prefixes) > MOST_PATHS_SYNCED_SINGLY or not all(prefix.isprintable() for prefix in prefixes):
            return [root]
        return [root.narrowed(prefix) for prefix in sorted(prefixes)]


def _with_deletions_whole(turns: Iterator[set[Path] | None]) -> Iterator[set[Path] | None]:
    """Judged in pieces, half of a large deletion would go through and the rest be withheld."""
    held, began = set[Path](), 0.0
    for changed in turns:
        began = began if held else time.monotonic()
        is_deleting = sum(not os.path.lexists(path) for path in changed or ()) >= FEWEST_DELETED_IN_BULK
        held |= changed or set()
        if is_deleting and time.monotonic() - began < LONGEST_DELETION_SECONDS:
            ready = set(filter(os.path.isfile, changed or ()))  # A build that clears its files must not delay an edit.
        else:
            ready = held
        held = held - ready
        yield None if changed is None else ready


def _to_list(changed: set[Path]) -> set[Path]:
    """A folder may be reported under a link's name. Only its listing shows that a name changed in case."""
    real = {folder: resolve_path(folder) for folder in {path.parent for path in changed}}
    is_few = len(changed) <= MOST_PATHS_SYNCED_SINGLY
    places = ((real[path.parent], path.name) for path in changed)
    return {folder if is_few and stored_name(folder, name) != name else folder / name for folder, name in places}


def _folders(paths: Iterable[Path]) -> dict[Path, int]:
    """With their inodes, since a watch stays with a folder that is moved away or mounted over."""
    return {path: path.stat().st_ino for path in paths if path.is_dir()}


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
