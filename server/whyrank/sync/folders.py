"""Which source a path belongs to, and the parts of sources that paths stand for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from whyrank.access import Exclusion, Part, Scope
from whyrank.paths import resolve_path
from whyrank.records import Source


@dataclass(frozen=True)
class Sources:
    """The sources at one moment, without those taken out of the config."""

    by_id: dict[int, Source]

    @property
    def folders(self) -> list[Source]:
        return [source for source in self.by_id.values() if source.is_folder]

    def owner_of(self, path: Path) -> Source | None:
        """The innermost folder around the path. Nested ones exist only where the outer does not read."""
        around = [source for source in self.folders if path.is_relative_to(source.path)]
        return max(around, key=lambda source: (len(source.location), source.origin == "config"), default=None)

    def inside(self, path: Path) -> list[Source]:
        return [source for source in self.folders if source.path.is_relative_to(path)]

    def path_of(self, part: Part) -> Path:
        return self.by_id[part.source].path / part.prefix

    def parts_at(self, path: Path, excludes: Iterable[tuple[Path, tuple[str, ...]]]) -> list[Part]:
        """The path's part of its source, and the configured sources within it, under the excludes that bear on it."""
        owner = self.owner_of(path)
        if owner is None:
            return []
        related = [
            (_folder(at), globs) for at, globs in excludes if globs and (at in path.parents or at.is_relative_to(path))
        ]
        # Naming a path overrules an exclude that covers all of it.
        named = path.as_posix() if path.is_file() else _folder(path)  # A replica may lack it.
        rules = tuple(rule for rule in related if not Exclusion((rule,)).matches(named))
        prefixes = {inner: "" for inner in self.inside(path) if inner.origin == "config"}
        return [
            Part(source.id, prefix, Exclusion(rules, _folder(source.path)) if rules else Exclusion())
            for source, prefix in (prefixes | {owner: id_within(owner, path)}).items()
        ]


def id_within(source: Source, path: Path) -> str:
    return "/".join(path.relative_to(source.path).parts)


def parts_holding(sources: Sources, scope: Scope, path: Path) -> list[Part]:
    """What the scope has at or under the path, provided that the path lies within the scope."""
    folders = {part: sources.path_of(part) for part in scope if sources.by_id[part.source].is_folder}
    around = [
        part.narrowed(id_within(sources.by_id[part.source], path))
        for part, folder in folders.items()
        if path.is_relative_to(folder)
    ]
    owner = sources.owner_of(path)
    around = [part for part in around if owner and part.source == owner.id] or around
    return around and around + [part for part, folder in folders.items() if path in folder.parents]


def without_overlaps(parts: list[Part]) -> Scope:
    kept: dict[int, list[Part]] = {}
    for part in sorted(parts, key=lambda part: (len(part.prefix), bool(part.exclusion))):
        others = kept.setdefault(part.source, [])
        if not any(o.exclusion in (part.exclusion, Exclusion()) and o.holds(o.source, part.prefix) for o in others):
            others.append(part)
    return tuple(part for source in sorted(kept) for part in kept[source])


def globs_for(path: Path, globs: tuple[str, ...]) -> tuple[str, ...]:
    """Globs count from the path. One that leads into it from the current folder, as a shell completes it, holds too."""
    found = []
    for glob in (glob.replace(os.sep, "/") for glob in globs):
        found.append(glob)
        if "/" in glob.rstrip("/") and path in (typed := resolve_path(glob)).parents:
            found.append("/" + typed.relative_to(path).as_posix())
    return tuple(found)


def _folder(path: Path) -> str:
    return path.as_posix().rstrip("/") + "/"
