"""Globs over paths with slashes, and lists of them as in .gitignore.

Ours, since a library's patterns also match all that lies under a folder, and so let `!docs/` overrule a rule for one
file in it. No pattern takes more than polynomial time.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

ESCAPED = re.compile(r"\\(.)")
HIDDEN_NAME = re.compile(r"\.[^*?[]")
TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$")


def matches_steps(steps: Sequence[str], names: Sequence[str]) -> bool:
    """Each step matches one name, and `**` any number of them."""
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], step)}
    return len(names) in reached


def _spells_out(steps: Sequence[str], names: Sequence[str], *, is_folder: bool) -> bool:
    """As a shell matches, where no wildcard stands for a hidden name. A folder need only lie on the way to a match."""
    reached = {0}
    for step in steps:
        if is_folder and len(names) in reached:
            return True
        if step == "**":
            for at, name in enumerate(names):
                if at in reached and not name.startswith("."):
                    reached.add(at + 1)
        else:
            fitting = (at for at in reached if at < len(names) and fnmatchcase(names[at], step))
            reached = {at + 1 for at in fitting if not names[at].startswith(".") or HIDDEN_NAME.match(step)}
    return len(names) in reached


class _Pattern(NamedTuple):
    steps: list[str]
    ignores: bool
    is_for_folders: bool


class IgnoreList:
    def __init__(self, lines: Iterable[str]) -> None:
        self._patterns = [pattern for pattern in map(_parse, lines) if pattern][::-1]
        # Most names end no pattern, and one expression tells that for all of them.
        self._last_steps = re.compile("|".join(translate(pattern.steps[-1]) for pattern in self._patterns))

    def verdict(self, path: str, *, is_folder: bool) -> bool | None:
        """Whether the last pattern that fits this very entry ignores it. None if none fits."""
        names = path.split("/")
        if self._last_steps.match(names[-1]):
            for steps, ignores, is_for_folders in self._patterns:
                if (
                    (is_folder or not is_for_folders)
                    and fnmatchcase(names[-1], steps[-1])
                    and matches_steps(steps, names)
                ):
                    return ignores
        return None

    def ignores(self, path: str) -> bool:
        """Whether it ignores the entry or a folder above it. A folder's path ends in a slash."""
        names = path.split("/")
        return any(
            self.verdict("/".join(names[:depth]), is_folder=depth < len(names))
            for depth in range(1, len(names) + 1)
            if names[depth - 1]
        )

    def spells_out(self, path: str, *, negated: bool) -> bool:
        """Whether a pattern, with `!` or without, covers the path and names each hidden part of it."""
        names, is_folder = path.removesuffix("/").split("/"), path.endswith("/")
        return any(
            _spells_out([*steps, "**", *["*"] * is_for_folders], names, is_folder=is_folder)
            for steps, ignores, is_for_folders in self._patterns
            if ignores != negated
        )


def _parse(line: str) -> _Pattern | None:
    line = TRAILING_SPACES.sub("", line)
    body = line.removeprefix("!").removesuffix("/")
    if not body or line.startswith("#"):
        return None
    glob = ESCAPED.sub(lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], body.replace("[^", "[!"))
    steps = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
    if steps[-1] == "**":  # What is inside, but not the folder itself.
        steps.append("*")
    return _Pattern(steps, not line.startswith("!"), line.endswith("/"))
