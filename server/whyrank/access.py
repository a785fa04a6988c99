"""Who is asking, and which part of the index they are looking at."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from whyrank.errors import InvalidInputError, NotAllowedError
from whyrank.globs import IgnoreList
from whyrank.records import Source


@dataclass(frozen=True, slots=True)
class Caller:
    """A named reader, or with no name the index's owner, who sees everything."""

    name: str | None
    groups: tuple[str, ...] = ()
    may_write: bool = False
    """Inline documents of their own. The owner may do everything."""

    def __post_init__(self) -> None:
        # The empty name is the owner's among the writers, and SQLite would cut a name at a NUL.
        for name in self.groups if self.name is None else (self.name, *self.groups):
            if not name or not name.isprintable():
                raise InvalidInputError(f"{name!r} cannot be the name of a user or a group. Use printable characters.")

    @property
    def is_owner(self) -> bool:
        return self.name is None

    @property
    def writer(self) -> str:
        """What marks this caller's sources and jobs."""
        return self.name or ""

    @property
    def principals(self) -> tuple[str, ...]:
        return ("everyone", f"user:{self.name}", *(f"group:{group}" for group in self.groups))

    @property
    def only_reads(self) -> bool:
        return not (self.is_owner or self.may_write)

    def check_may_write(self) -> None:
        if self.only_reads:
            raise NotAllowedError("You may only read. Ask whoever runs this server for a token that may write.")

    def is_among(self, readers: Iterable[str]) -> bool:
        return self.is_owner or not set(readers).isdisjoint(self.principals)


OWNER = Caller(None)
READER_FORMS = "Write everyone, user:NAME or group:NAME."


def check_reader(reader: str) -> str:
    kind, _, name = reader.partition(":")
    if reader != "everyone" and not (kind in ("user", "group") and name):
        raise InvalidInputError(f"{reader!r} is not a reader. {READER_FORMS}")
    return reader


def is_under(document: str, prefix: str) -> bool:
    """Whether the id is the prefix or lies below it. The empty prefix holds every id."""
    return not prefix or document == prefix or document.startswith(prefix + "/")


def with_folders(document: str) -> list[str]:
    """The id, and each folder above it with its closing slash."""
    return [document, *(document[: at + 1] for at, character in enumerate(document) if character == "/")]


_ignore_list = lru_cache(maxsize=64)(IgnoreList)


@dataclass(frozen=True, slots=True)
class Exclusion:
    """Lists of globs as in .gitignore, each with the folder that it counts from. Folders end in a slash."""

    rules: tuple[tuple[str, tuple[str, ...]], ...] = ()
    root: str = ""
    """The folder that ids count from."""

    def __bool__(self) -> bool:
        return bool(self.rules)

    def matches(self, document: str) -> bool:
        path = self.root + document
        return any(
            path.startswith(base) and _ignore_list(globs).ignores(path[len(base) :]) for base, globs in self.rules
        )

    def to_json(self) -> str:
        return json.dumps([self.rules, self.root])

    @staticmethod
    @lru_cache(maxsize=64)
    def from_json(text: str) -> Exclusion:
        rules, root = json.loads(text)
        return Exclusion(tuple((base, tuple(globs)) for base, globs in rules), root)


@dataclass(frozen=True, slots=True)
class Part:
    """A source, or one folder or file of it."""

    source: int
    prefix: str = ""
    exclusion: Exclusion = Exclusion()
    is_live: bool = False
    """The source is only asked live. The catalog holds its recent answers, so that they can be fetched."""

    @property
    def is_whole(self) -> bool:
        return not self.prefix and not self.exclusion

    def holds(self, source: int, document: str) -> bool:
        return source == self.source and is_under(document, self.prefix) and not self.exclusion.matches(document)

    def narrowed(self, prefix: str) -> Part:
        return replace(self, prefix=prefix)


type Scope = tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class View:
    """All that one request may read. A reader's scope holds no source that is hidden from them."""

    caller: Caller
    scope: Scope
    audiences: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """By source, those that a reader belongs to. The owner needs none."""
    namesakes: frozenset[int] = frozenset()
    """Writers' sources that go by their full names, since another in view has the same name."""
    foreign: frozenset[int] = frozenset()
    """Other writers' sources. Their ids and fields must not change what the caller's names mean."""

    def within(self, parts: Iterable[Part]) -> View:
        return View(self.caller, tuple(parts), self.audiences, self.namesakes, self.foreign)

    def name_of(self, source: Source) -> str:
        return source.full_name if source.id in self.namesakes else source.name

    @property
    def readable(self) -> list[int]:
        """The audiences within the scope."""
        sources = {part.source for part in self.scope}
        return [audience for source, own in self.audiences if source in sources for audience in own]

    @property
    def rights(self) -> object:
        """Equal for callers who see the same documents."""
        return self.scope, self.caller.is_owner, self.audiences

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(sorted({part.source for part in self.scope}))

    @property
    def indexed(self) -> View:
        kept = [part for part in self.scope if not part.is_live]
        return self if len(kept) == len(self.scope) else self.within(kept)

    @property
    def prefixes(self) -> list[str]:
        """Of the folders in view that lie within a larger source. Callers may count ids from these too."""
        return sorted({part.prefix + "/" for part in self.scope if part.prefix})

    @property
    def is_whole_sources(self) -> bool:
        return all(part.is_whole for part in self.scope)
