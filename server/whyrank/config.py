"""whyrank.toml, and where an index lies when none is named."""

import hashlib
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path, user_config_path, user_data_path
from pydantic import Field

from whyrank.arguments import Arguments, Duration, Name, Names, Readers, parse
from whyrank.durations import parse_duration
from whyrank.errors import InvalidInputError

VARIABLE = re.compile(r"\$\{(\w+)\}")


class FolderConfig(Arguments):
    type: Literal["folder"] = "folder"
    path: Name
    exclude: Names = Field([])
    readers: Readers = Field([])
    max_age: Duration | None = None


class _TopLevel(Arguments):
    model: Name | None = None
    reranker: Name | None = None
    deadline: Duration = "2s"
    sources: dict[Annotated[str, Field(min_length=1, max_length=100)], dict[str, Any]] = Field({})


@dataclass(frozen=True)
class Config:
    model: str | None = None
    reranker: str | None = None
    deadline: float = 2.0
    """Seconds that a search waits for its sources, and again for the reranker."""
    sources: dict[str, FolderConfig] = field(default_factory=dict)
    file: Path | None = None

    @property
    def default_index(self) -> Path:
        name = "default"
        if self.file and self.file != _users_own_file().resolve():
            name = f"{self.file.stem}-{hashlib.sha256(os.fsencode(self.file)).hexdigest()[:12]}"
        return user_data_path("whyrank", appauthor=False) / "indexes" / name

    def may_hold_a_collection(self, index: Path) -> bool:
        """A test collection stays out of an index that the user's own documents are bound for."""
        is_made_for_it = index.parent == resolve_path(cache_folder() / "collections")
        return is_made_for_it or not (self.sources or index == resolve_path(self.default_index))


def load_config(named: str | os.PathLike[str] | None) -> Config:
    """Read the named file, else the user's own if there is one. Never one that lies in the current folder."""
    if named is None and not _users_own_file().exists():
        return Config()
    file = resolve_path(named or _users_own_file())
    try:
        top = parse(_TopLevel, _with_variables(tomllib.loads(file.read_text("utf-8-sig"))), "key")
        sources = {name: _folder(name, table, file.parent) for name, table in top.sources.items()}
    except OSError as error:
        raise InvalidInputError(f"Cannot read the config file {file}: {error.strerror}. Check --config.") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{file} is not UTF-8, which TOML requires. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{file} is not valid TOML: {error}.") from error
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: {error}") from error
    model, reranker = (
        str(beside) if name and (beside := resolve_path(name, file.parent)).is_dir() else name
        for name in (top.model, top.reranker)
    )
    return Config(model, reranker, parse_duration(top.deadline), sources, file)


def cache_folder() -> Path:
    return resolve_path(os.environ.get("WHYRANK_CACHE") or user_cache_path("whyrank", appauthor=False))


def collection_index(folder: Path, model: str | None) -> Path:
    """Where a test collection is indexed, apart from the user's own documents."""
    digest = hashlib.sha256(os.fsencode(f"{folder} {model}")).hexdigest()[:12]
    return cache_folder() / "collections" / f"{folder.name}-{digest}"


def resolve_path(path: str | os.PathLike[str], base: Path = Path()) -> Path:
    """Absolute, with `~`, `..` and links resolved."""
    return Path(os.path.realpath(base / os.path.expanduser(path)))


def _users_own_file() -> Path:
    return user_config_path("whyrank", appauthor=False) / "whyrank.toml"


def _folder(name: str, table: dict[str, Any], base: Path) -> FolderConfig:
    try:
        source = parse(FolderConfig, table, "key")
    except InvalidInputError as error:
        raise InvalidInputError(f"[sources.{name}]: {error}") from error
    return source.model_copy(update={"path": str(resolve_path(source.path, base))})


def _with_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item) for item in value]
    return VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise InvalidInputError(f"The environment variable {match[1]} is not set. Set it, or write the value out.")
    return os.environ[match[1]]
