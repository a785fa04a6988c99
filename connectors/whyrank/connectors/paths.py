"""Choosing files by their paths, for folders, repositories and buckets alike."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from whyrank.arguments import Names
from whyrank.globs import IgnoreList
from whyrank.left_out import reason_by_path
from whyrank.protocol import Settings, Skipped

EXCLUDED = "excluded"


@dataclass(frozen=True)
class Globs:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def leave_out(self, path: str) -> bool:
        """A folder's path ends in a slash. `include` never leaves one out, since it may hold what is wanted."""
        if self.exclude and self._lists[1].ignores(path):
            return True
        return bool(self.include) and not path.endswith("/") and not self._lists[0].ignores(path)

    def ask_for(self, hidden: str) -> bool:
        return self._lists[0].spells_out(hidden, negated=False)

    def skipped(self, path: str) -> Skipped | None:
        """For the outermost folder of it that is left out, else for the file, if it is."""
        folder = ""
        for name in path.split("/")[:-1]:
            if reason := reason_by_path(folder := f"{folder}{name}/", self.ask_for):
                return Skipped(folder, reason)
        reason = reason_by_path(path, self.ask_for) or (EXCLUDED if self.leave_out(path) else None)
        return Skipped(path, reason) if reason else None

    @cached_property
    def _lists(self) -> tuple[IgnoreList, IgnoreList]:
        return IgnoreList(self.include), IgnoreList(self.exclude)


class PathSettings(Settings):
    include: Names = Field([])
    exclude: Names = Field([])

    def globs(self) -> Globs:
        return Globs(tuple(self.include), tuple(self.exclude))
