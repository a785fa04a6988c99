"""Listing and reading. Links are never followed, so nothing outside the root is ever read."""

import os
import stat
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from whyrank.access import Exclusion
from whyrank.connectors.folder.rules import IGNORE_FILES, Ignores, reason_by_contents
from whyrank.connectors.paths import EXCLUDED, Globs
from whyrank.errors import SourceError
from whyrank.filetypes import type_of
from whyrank.left_out import reason_by_file_name, reason_by_path, reason_by_size
from whyrank.records import Entry, File, Skipped

LINK = "symbolic link"
SECOND_NS = 10**9
_JUNCTION = 0xA0000003  # Windows' other kind of link to a folder.


@dataclass(frozen=True)
class Tree:
    root: Path
    """Resolved."""
    globs: Globs = field(default_factory=Globs)
    reserved: Mapping[str, str] = field(default_factory=dict)
    """Ids that are not this source's to read, each with the reason."""
    is_file: bool = False
    """The root was a file, so its absence is a deletion, whereas a folder's may be a drive that is not mounted."""
    streamed_types: frozenset[str] = frozenset()
    """Files of these types may be of any size."""

    def with_any_size(self, types: frozenset[str]) -> Tree:
        return replace(self, streamed_types=types)

    def walk(self, prefix: str, exclusion: Exclusion) -> Iterator[Entry | Skipped]:
        if self.is_file and not os.path.lexists(self.root) and self.root.parent.is_dir():
            return
        try:
            status = self.root.stat()
            if not stat.S_ISDIR(status.st_mode):
                reason = reason_by_file_name(self.root.name, was_named=True)
                yield Skipped(self.root.name, reason) if reason else self._file_entry(self.root.name, status)
                return
            os.scandir(self.root).close()
            start = self._descend(prefix, exclusion)
        except OSError as error:
            raise SourceError(f"Cannot read {error.filename}: {error.strerror}.") from error
        if isinstance(start, Ignores):
            yield from self._walk(prefix, start, exclusion)
        elif start:
            yield start

    def read(self, id_: str) -> File | Skipped:
        path = self.path_of(id_)
        try:
            if os.path.realpath(path) != str(path):  # A link may have taken its place since the listing.
                return Skipped(id_, LINK)
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                if isinstance(current := self._file_entry(id_, status), Skipped):
                    return current
                content = file.read()
        except OSError as error:
            return _unreadable(id_, error)
        return File(id_, content, path.as_uri(), status.st_mtime)

    def path_of(self, document: str) -> Path:
        return self.root / document if self.root.is_dir() else self.root

    def leaves_out(self, prefix: str) -> bool:
        """Whether a listing of the whole folder would pass over this path."""
        try:
            return isinstance(self._descend(prefix, Exclusion()), Skipped)
        except OSError:
            return False

    def covers(self, prefix: str) -> bool:
        """Unlike a hidden folder that is entered only on the way to what a pattern asks for."""
        try:
            found = self._descend(prefix, Exclusion())
        except OSError:
            return True
        if not isinstance(found, Ignores) or "/." not in f"/{prefix}":
            return not isinstance(found, Skipped)
        any_file = f"{prefix}/*"
        return self.globs.ask_for(any_file) or found.ask_for(str(self.root / any_file), is_folder=False)

    @staticmethod
    def affected_by(changed: str) -> str:
        """The prefix to list again when the file with this id changed."""
        folder, _, name = changed.removesuffix("/info/exclude").rpartition("/")
        return folder if name in IGNORE_FILES or changed.endswith(".git/info/exclude") else changed

    def _descend(self, prefix: str, exclusion: Exclusion) -> Ignores | Entry | Skipped | None:
        """Judge each step from the root to `prefix`. A folder gives the rules above it; a missing path, None."""
        ignores, path, id_ = Ignores.above(self.root), str(self.root), ""
        for name in prefix.split("/") if prefix else ():
            ignores = ignores.entering(path)
            path, id_ = os.path.join(path, name), f"{id_}/{name}" if id_ else name
            try:
                status = os.lstat(path)
            except FileNotFoundError, NotADirectoryError:
                return None
            if verdict := self._judge(id_, path, status, ignores, exclusion):
                return verdict
        return ignores

    def _walk(self, prefix: str, above: Ignores, exclusion: Exclusion) -> Iterator[Entry | Skipped]:
        folders = [(prefix, str(self.root / prefix), above)]
        while folders:
            folder_id, folder, ignores = folders.pop()
            try:
                ignores = ignores.entering(folder)
                names = sorted(os.listdir(folder))
            except OSError as error:
                if not folder_id:
                    raise SourceError(f"Cannot read {error.filename}: {error.strerror}.") from error
                yield _unreadable(folder_id + "/", error)
                continue
            for name in names:
                id_, path = f"{folder_id}/{name}" if folder_id else name, os.path.join(folder, name)
                try:
                    verdict = self._judge(id_, path, os.lstat(path), ignores, exclusion)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    verdict = _unreadable(id_, error)
                if verdict:
                    yield verdict
                else:
                    folders.append((id_, path, ignores))

    def _judge(
        self, id_: str, path: str, status: os.stat_result, ignores: Ignores, exclusion: Exclusion
    ) -> Entry | Skipped | None:
        """None for a folder to enter."""
        is_folder = stat.S_ISDIR(status.st_mode)
        shown = id_ + "/" * is_folder
        if not id_.isascii() and (readable := os.fsencode(shown).decode(errors="replace")) != shown:
            return Skipped(readable, "name that is not valid UTF-8")
        if stat.S_ISLNK(status.st_mode) or (is_folder and getattr(status, "st_reparse_tag", 0) == _JUNCTION):
            return Skipped(shown, LINK)
        if id_ in self.reserved:
            return Skipped(shown, self.reserved[id_])
        reason = reason_by_path(
            shown, lambda _: self.globs.ask_for(shown) or ignores.ask_for(path, is_folder=is_folder)
        )
        if reason := reason or (reason_by_contents(path) if is_folder else None):
            return Skipped(shown, reason)
        if ignores.match(path, is_folder=is_folder):
            return Skipped(shown, "listed in an ignore file")
        if self.globs.leave_out(shown) or exclusion.matches(shown):
            return Skipped(shown, EXCLUDED)
        return None if is_folder else self._file_entry(id_, status)

    def _file_entry(self, id_: str, status: os.stat_result) -> Entry | Skipped:
        if not stat.S_ISREG(status.st_mode):
            return Skipped(id_, "not a regular file")
        if (reason := reason_by_size(id_, status.st_size)) and type_of(id_) not in self.streamed_types:
            return Skipped(id_, reason)
        # A second edit within one tick of the file system's clock would leave the same stamp.
        tick = SECOND_NS // 50 if status.st_mtime_ns % SECOND_NS else 2 * SECOND_NS
        if 0 <= time.time_ns() - status.st_mtime_ns < tick:
            return Entry(id_, "")
        return Entry(id_, f"{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_size}")


def _unreadable(id_: str, error: OSError) -> Skipped:
    return Skipped(id_, f"unreadable ({error.strerror})", failed=True)
