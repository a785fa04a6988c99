"""The plain values that pass between the layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

Scalar: TypeAlias = str | bool | int | float
Metadata: TypeAlias = Mapping[str, Scalar | list[Scalar] | None]
Format: TypeAlias = Literal["markdown", "text", "code"]
Outcome: TypeAlias = Literal["added", "updated", "unchanged"]
Stage: TypeAlias = Literal["reading", "model", "embedding", "searching", "sweeping"]
Progress: TypeAlias = Callable[[Stage, int, int], None]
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


@dataclass(frozen=True, slots=True)
class File:
    """A document whose text has yet to be extracted."""

    id: str
    content: bytes
    url: str
    modified: float


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a source's listing. The document is read again when `version` moves or is empty."""

    id: str
    version: str


@dataclass(frozen=True, slots=True)
class Skipped:
    """Something left out. An id that ends in a slash stands for all that lies under it."""

    id: str
    reason: str
    failed: bool = False
    """It could not be looked at, so what is indexed of it stays and it is tried again."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A document's passages, joined in order, give back its text exactly."""

    text: str
    start: int
    first_line: int
    last_line: int
    title: str
    """The document's title and the heading trail, as shown to the caller."""
    context: str
    """The part of that trail which is not in `text`, indexed along with it."""


@dataclass(frozen=True, slots=True)
class Source:
    id: int
    name: str
    type: str
    origin: Literal["config", "path", "inline"]
    location: str
    """A folder's resolved path. For inline documents, the path that they are tied to, or empty."""
    readers: tuple[str, ...]
    last_sync: float | None
    last_full_sync: float | None
    error: str | None

    @property
    def path(self) -> Path:
        return Path(self.location)

    @property
    def is_synced(self) -> bool:
        return self.origin != "inline"
