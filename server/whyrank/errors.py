"""Every error that whyrank raises on purpose. Each message names the cause and the next step."""

from collections.abc import Iterable

MOST_CHOICES_LISTED = 40


class WhyrankError(Exception):
    """The root of the tree."""


class InvalidInputError(WhyrankError):
    """An argument or a setting is wrong. Nothing was changed."""


class NotFoundError(InvalidInputError):
    """No such document, job or path, or none that the caller may see."""


class NotAllowedError(InvalidInputError):
    """The caller may not do this, whatever the index holds."""


class StorageError(WhyrankError):
    """The index cannot be opened, read or written."""


class DamagedError(StorageError):
    """A part of the index that can be made again cannot be read."""


class SourceError(WhyrankError):
    """A source cannot be read. What was indexed from it stays."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Seconds for which the source asked to be left alone."""


class ModelError(WhyrankError):
    """The embedding model cannot be used right now. Keyword search still works."""


class UnknownModelError(ModelError):
    """The name is neither a model on the hub nor a model folder."""


class ModelMismatchError(ModelError):
    """The index holds another model's vectors."""


class ClusterError(WhyrankError):
    """The Ray cluster cannot be reached, or failed. What was stored until then stays."""


class ClosedError(WhyrankError):
    """The engine was closed while work was under way."""


def choices(names: Iterable[str]) -> str:
    """Valid values, for an error message."""
    ordered = sorted(set(names))
    hidden = len(ordered) - MOST_CHOICES_LISTED
    return (", ".join(ordered[:MOST_CHOICES_LISTED]) or "none") + (f" and {hidden} more" if hidden > 0 else "")
