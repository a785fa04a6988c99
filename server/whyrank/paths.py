"""Paths as users write them."""

import os
from pathlib import Path


def resolve_path(path: str | os.PathLike[str], base: Path = Path()) -> Path:
    """Absolute, with `~`, `..` and links resolved."""
    return Path(os.path.realpath(base / os.path.expanduser(path)))
