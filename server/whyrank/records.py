"""The plain values that pass between the layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

type Scalar = str | bool | int | float
type Metadata = Mapping[str, Scalar | list[Scalar] | None]
type Format = Literal["markdown", "text", "code", "pages", "slides", "rows"]
type Outcome = Literal["added", "updated", "unchanged"]
type Stage = Literal["reading", "model", "embedding", "searching", "sweeping"]
type Progress = Callable[[Stage, int, int], None]
"""Called with the stage, the units done and the units in all."""


def no_progress(stage: Stage, done: int, total: int) -> None:
    """The default for a `Progress` argument."""


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    text: str
    title: str | None = None
    url: str | None = None
    modified: float | None = None
    """Seconds since the epoch. None means the time of writing."""
    metadata: Metadata = field(default_factory=dict)
    readers: tuple[str, ...] | None = None
    """None takes the source's readers; an empty tuple leaves only the owner."""
    format: Format = "markdown"
    version: str = ""
    """What a listing would give for it."""


@dataclass(frozen=True, slots=True)
class File:
    """A document whose text has yet to be extracted."""

    id: str
    content: bytes
    url: str | None = None
    modified: float | None = None
    metadata: Metadata = field(default_factory=dict)
    readers: tuple[str, ...] | None = None
    version: str = ""
    type: str | None = None
    """The extension that it should have, if its id does not tell."""
    encoding: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a source's listing. The document is read again when `version` moves or is empty."""

    id: str
    version: str


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something left out. Where ids are paths, one that ends in a slash stands for all that lies under it."""

    id: str
    reason: str
    failed: bool = False
    """It could not be looked at, so what is indexed of it stays and it is tried again."""
    version: str = ""
    """Set if it had to be read to tell, so that it is not read again."""


@dataclass(frozen=True, slots=True)
class Deleted:
    id: str


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Stored once all that came before it is. From `cursor`, the source's changes hold everything else."""

    cursor: Any
    """Any JSON value. None asks for a full listing."""
    count: int | None = None
    """How many documents the source holds. If the index knows fewer, a full listing follows."""
    may_have_missed: bool = False
    """So does one if this is set."""


type Found = Entry | Document | File | Skipped | Deleted
"""What a source can say of one document."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A document's passages, joined in order, give back its text exactly."""

    text: str
    start: int
    first_line: int
    last_line: int
    """Or pages, slides or rows, as its document's format says."""
    title: str
    """The document's title and the heading trail, as shown to the caller."""
    context: str
    """The part of that trail which is not in `text`, indexed along with it."""


@dataclass(frozen=True, slots=True)
class Source:
    id: int
    name: str
    type: str
    origin: Literal["config", "path", "inline", "url"]
    location: str
    """A folder's resolved path, or a digest of another source's address. For what ingest added, the path that it is
    tied to, or empty."""
    fingerprint: str
    """Of the settings with which it was read."""
    last_sync: float | None
    last_full_sync: float | None
    last_run: float | None
    """When the last sync ended, well or not, that no search began."""
    last_attempt: float | None
    failures: int
    not_before: float | None
    error: str | None
    writer: str
    """Whose inline documents it holds. Empty for the owner's."""

    @property
    def full_name(self) -> str:
        return f"{self.name}@{self.writer}" if self.writer else self.name

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def is_synced(self) -> bool:
        return self.origin != "inline"

    @property
    def is_folder(self) -> bool:
        """Or a single file."""
        return self.type in ("folder", "file")

    @property
    def is_remote(self) -> bool:
        """Configured, and not a folder."""
        return self.origin == "config" and not self.is_folder

    @property
    def is_tied(self) -> bool:
        return self.origin in ("inline", "url")
