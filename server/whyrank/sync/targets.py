"""From the paths, URLs and ids that an ingest gives to the parts that it may read."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from whyrank.access import Part
from whyrank.connectors.web import allows, page_address
from whyrank.errors import InvalidInputError, NotFoundError, choices
from whyrank.paths import resolve_path
from whyrank.stores.catalog import Db
from whyrank.stores.index import Index
from whyrank.stores.selection import in_scope
from whyrank.sync.folders import parts_holding
from whyrank.sync.registry import Registry


def existing_path(name: str | os.PathLike[str]) -> Path:
    path = _resolved(os.fspath(name), Path())
    if not os.path.exists(path):
        raise _missing(os.fspath(name))
    return path


def parts_for_paths(
    index: Index, registry: Registry, names: Sequence[str], exclude: tuple[str, ...], *, confined: bool
) -> list[Part]:
    """Confined, a path must lie in the engine's folders, and a relative one counts from them."""
    sources, scope = registry.current()
    roots = [*registry.paths] or [sources.path_of(part) for part in registry.folder_parts()]
    bases = [*roots, *(sources.by_id[part.source].path for part in registry.folder_parts())]  # Where ids count from.
    paths = []
    for name in names:
        options = [_resolved(name, base) for base in (bases if confined else [Path()])]
        if confined or registry.paths:
            # Before any look at the disk, so that the answer says nothing of what lies outside.
            options = [path for path in options if any(path.is_relative_to(root) for root in roots)]
            if not options:
                raise InvalidInputError(
                    f"{name} is outside the folders that may be read: {choices(map(str, roots))}. "
                    "Pass its text in `documents`, or have the user add the folder to `whyrank serve` or the config."
                )
        usable = (p for p in options if os.path.exists(p) or _has_documents(index, parts_holding(sources, scope, p)))
        if (path := next(usable, None)) is None:
            raise _missing(name if not confined or os.path.isabs(name) else f"{name} in {choices(map(str, roots))}")
        paths.append(path)
    if not confined and not registry.paths:
        registry.add(paths, exclude)
    sources, scope = registry.current()
    parts = [part for path in paths for part in parts_holding(sources, scope, path)]
    with index.catalog.write() as db:
        for part in parts:
            key = part.prefix or ("" if sources.path_of(part).is_dir() else sources.path_of(part).name)
            _try_again(db, part.source, key)
    return parts


def pages_to_add(registry: Registry, urls: Sequence[str], *, confined: bool) -> dict[str, bool]:
    """Each with whether the user chose it. An agent's must be on a host that the config allows."""
    pages, allowed = dict.fromkeys(map(page_address, urls), not confined), registry.config.allowed_hosts
    if confined and not all(allows(allowed, page) for page in pages):
        raise InvalidInputError(
            f"A URL's host is not allowed. The allowed ones are: {choices(allowed)}. Pass the page's text in "
            "`documents`, or have the user add the host to allowed_hosts in the config."
        )
    return pages


def bring_back(index: Index, source: int, ids: Iterable[str]) -> None:
    with index.catalog.write() as db:
        for key in ids:
            _try_again(db, source, key)


def _try_again(db: Db, source: int, key: str) -> None:
    for table in ("forgotten", "skipped"):
        db.execute(f"DELETE FROM {table} WHERE source = ? AND key = ?", (source, key))


def _has_documents(index: Index, parts: list[Part]) -> bool:
    """A path that is gone may still be named, so that its documents go too."""
    scope = in_scope(tuple(parts))
    with index.catalog.read() as db:
        return db.execute(f"SELECT 1 FROM documents AS d WHERE {scope.text}", scope.parameters).fetchone() is not None


def _resolved(name: str, base: Path) -> Path:
    if "://" in name:
        raise InvalidInputError(f"{name} is a URL, not a path. Give it to ingest, in `urls`.")
    if not name or "\0" in name:
        raise _missing(repr(name))
    path = resolve_path(name, base)
    if os.fsencode(path).decode(errors="replace") != str(path):
        raise InvalidInputError(f"The path {name!r} is not valid UTF-8. Rename it.")
    return path


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f"There is no file or folder {name}. Check the path.")
