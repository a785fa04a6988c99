"""What a folder's listing leaves out, and why."""

import os
from dataclasses import dataclass
from pathlib import Path

from whyrank.config import is_an_index
from whyrank.globs import IgnoreList
from whyrank.text import decode

OWN_IGNORE_FILE = ".whyrankignore"
IGNORE_FILES = (".gitignore", ".ignore", OWN_IGNORE_FILE)
"""Later ones overrule earlier ones."""


def reason_by_contents(path: str) -> str | None:
    if os.path.exists(os.path.join(path, "pyvenv.cfg")):
        return "dependency folder"
    return "a whyrank index" if is_an_index(path) else None


@dataclass(frozen=True, slots=True)
class Ignores:
    """The ignore files in force in one folder, outermost first, each with the folder that it counts from."""

    files: tuple[tuple[str, IgnoreList], ...] = ()
    own_files: tuple[tuple[str, IgnoreList], ...] = ()
    """Those written for whyrank. A negation in the others says what to commit, not what to search."""

    @classmethod
    def above(cls, root: Path) -> Ignores:
        """The rules that a repository around `root` sets for it. None if they ignore `root`, which the user named."""
        ignores = cls()
        top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), root)
        for folder in reversed(root.parents):
            if folder.is_relative_to(top):
                ignores = ignores.entering(str(folder))
                if ignores.match(str(folder / root.relative_to(folder).parts[0]), is_folder=True):
                    return cls()
        return ignores

    def entering(self, folder: str) -> Ignores:
        """Raises OSError for an ignore file that cannot be read, since it may name what must stay out."""
        base = os.path.join(folder, "")
        files = (os.path.join(_git_folder(base), "info", "exclude"), *(base + name for name in IGNORE_FILES))
        found = {file: (base, _read(file)) for file in files if os.path.isfile(file)}
        own = [found[file] for file in found if file == base + OWN_IGNORE_FILE]
        return Ignores((*self.files, *found.values()), (*self.own_files, *own)) if found else self

    def ask_for(self, hidden: str, *, is_folder: bool) -> bool:
        return any(
            spec.spells_out(hidden[len(base) :].replace(os.sep, "/") + "/" * is_folder, negated=True)
            for base, spec in self.own_files
        )

    def match(self, path: str, *, is_folder: bool) -> bool:
        for base, spec in reversed(self.files):
            verdict = spec.verdict(path[len(base) :].replace(os.sep, "/"), is_folder=is_folder)
            if verdict is not None:
                return verdict
        return False


def _git_folder(base: str) -> str:
    """In a submodule or a linked worktree, .git is a file that says where it is."""
    folder = base + ".git"
    if os.path.isfile(folder):
        folder = os.path.join(base, _named_in(folder).removeprefix("gitdir: "))
        if os.path.isfile(shared := os.path.join(folder, "commondir")):
            folder = os.path.join(folder, _named_in(shared))
    return folder


def _named_in(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes()).rstrip("\r\n")


def _read(path: str) -> IgnoreList:
    content = Path(path).read_bytes()
    return IgnoreList((decode(content) or content.decode(errors="replace")).splitlines())
