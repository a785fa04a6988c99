"""Paths as users write them."""

import os
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize


def resolve_path(path: str | os.PathLike[str], base: Path = Path()) -> Path:
    """Absolute, with `~`, `..` and links resolved, and spelled as on the disk."""
    top, *names = Path(os.path.realpath(base / os.path.expanduser(path))).parts
    resolved = Path(top)
    for name in names:
        resolved /= stored_name(resolved, name)
    return resolved


def stored_name(folder: Path, name: str) -> str:
    """Many disks find a file in any case or composition. That would give it several ids, and pass ignore rules."""
    aliases = {name.swapcase(), normalize("NFC", name), normalize("NFD", name)} - {name}
    if os.path.lexists(folder / name) and any(os.path.lexists(folder / alias) for alias in aliases):
        with suppress(OSError):
            if name not in (names := os.listdir(folder)):
                return next((stored for stored in names if _folded(stored) == _folded(name)), name)
    return name


def _folded(name: str) -> str:
    return normalize("NFD", name).casefold()
