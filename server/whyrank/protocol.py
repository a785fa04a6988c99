"""What a source must be able to do."""

from collections.abc import Iterator
from typing import Protocol

from whyrank.access import Exclusion
from whyrank.records import Document, Entry, File, Skipped


class Connector(Protocol):
    def list(self, prefix: str, exclusion: Exclusion) -> Iterator[Entry | Skipped]:
        """Cheaply name everything at or under `prefix`. What `exclusion` matches need not be looked into.

        An id that a finished listing lacks counts as deleted, so raise `SourceError` rather than stop short.
        """

    def read(self, entry: Entry) -> Document | File | Skipped:
        """Fetch one listed document."""
