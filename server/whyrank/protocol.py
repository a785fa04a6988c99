"""What a connector is. All that a third party's needs can be imported from here."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Literal

from whyrank.background import side_by_side
from whyrank.errors import SourceError, WhyrankError
from whyrank.records import Checkpoint, Deleted, Document, Entry, File, Found, Skipped
from whyrank.settings import LocalPath, Settings

__all__ = [
    "Checkpoint",
    "Connector",
    "Context",
    "Deleted",
    "Document",
    "Entry",
    "File",
    "Found",
    "LocalPath",
    "Settings",
    "Skipped",
    "SourceError",
    "require",
    "unreadable",
]


@dataclass(frozen=True)
class Context:
    """What whyrank lends a connector."""

    config_folder: Path
    own_folder: Path
    """For its own files, inside the index. It may not exist, and is deleted between syncs to erase text."""
    closing: threading.Event = field(default_factory=threading.Event)
    version_of: Callable[[str], str] = lambda id_: ""
    """The version under which this id was last indexed or skipped."""
    is_indexed: Callable[[str], bool] = lambda id_: False
    indexed_ids: Callable[[], Iterable[str]] = tuple
    has_cursor: Callable[[], bool] = lambda: False
    keep_secret: Callable[[Any], None] = lambda value: None
    """For credentials that the config does not hold. They are found in the value as they would be there."""
    indexed_readers: Callable[[], Mapping[str, tuple[str, ...] | None]] = dict
    """Each document's own, by its id."""


class Connector:
    """One configured source. Its methods may be called from several threads, but never two syncs at once."""

    Settings: ClassVar[type[Settings]] = Settings
    reads_at_once: ClassVar[int] = 1
    rechecks: ClassVar[bool] = True
    """Whether `read` may be used to confirm hits."""
    ids_are_paths: ClassVar[bool] = True
    """Whether a skipped id that ends in a slash stands for all that lies under it."""
    changes_are_complete: ClassVar[bool] = False
    """Whether `changes` misses nothing, deletions included, so that no listing is ever due."""

    def __init__(self, settings: Any, context: Context) -> None:
        """It must not connect yet."""
        self.settings, self.context = settings, context

    def listing(self) -> Iterable[Found | Checkpoint]:
        """Everything. An id that a finished listing lacks counts as deleted, so raise rather than stop short."""
        raise NotImplementedError

    def changes(self, cursor: Any) -> Iterable[Found | Checkpoint]:
        """What changed since the last `Checkpoint` that was stored. Repeating a document does no harm."""
        raise NotImplementedError

    def read(self, id: str) -> Found:
        """One document as it is now. An `Entry` says that it has not changed."""
        raise NotImplementedError

    def read_many(self, ids: Sequence[str]) -> Iterator[Found]:
        if self.reads_at_once == 1:
            return map(self._read_or_skip, ids)
        return side_by_side(self._read_or_skip, ids, self.reads_at_once)

    def search(self, query: str, limit: int) -> Iterable[Found]:
        """The source's own results, best first."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Called in the background when searches are about to come."""

    def check(self) -> str:
        """Try the connection, and say in a few words what was found."""
        if not self.can("listing"):
            return "It has no check of its own."
        return "It answers." if next(iter(self.listing()), None) else "It answers, and holds nothing."

    def seconds_between_listings(self, documents: int) -> float:
        """The default for `full_every`. Between listings, a sync asks only for `changes`."""
        return 0

    def close(self) -> None:
        """It may come while another thread is still in one of the methods."""

    @classmethod
    def can(cls, method: Literal["listing", "changes", "read", "read_many", "search"]) -> bool:
        return getattr(cls, method) is not getattr(Connector, method)

    def _read_or_skip(self, id: str) -> Found:
        try:
            return self.read(id)
        except WhyrankError:
            raise
        except Exception as error:  # One bad document never ends a run.
            return Skipped(id, f"unreadable ({type(error).__name__}: {error})", failed=True)


def unreadable(id: str, error: Exception) -> Skipped:
    """For a failure that concerns one document alone."""
    return Skipped(id, f"unreadable ({str(error).rstrip('.')})", failed=True)


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise SourceError(
            f'It needs {module.partition(".")[0]}. In whyrank\'s clone and environment, run: pip install ".[{extra}]"'
        ) from error
