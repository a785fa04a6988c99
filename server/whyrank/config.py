"""whyrank.toml, where an index lies when none is named, and how to tell one."""

import hashlib
import os
import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_cache_path, user_config_path, user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from whyrank.arguments import Arguments, Duration, Name, as_list, parse
from whyrank.durations import parse_duration
from whyrank.errors import InvalidInputError, choices
from whyrank.http_settings import HttpSettings, OidcSettings
from whyrank.model_server import ModelServer
from whyrank.paths import resolve_path
from whyrank.protocol import Connector
from whyrank.secrecy import Secrets
from whyrank.settings import Settings

VARIABLE = re.compile(r"\$\{(\w+)\}")
HOST = re.compile(r"(?:(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?")
CONNECTORS = "whyrank.connectors"
"""The group of entry points."""
CATALOG_FILE, LOCK_FOLDER = "catalog.sqlite", "locks"


def _is_host(host: str) -> str:
    if not HOST.fullmatch(host.lower()):
        raise ValueError("Write a host alone, such as docs.example.com, *.example.com or localhost:8000")
    return host.lower()


class _TopLevel(Arguments):
    model: Name | None = None
    reranker: Name | None = None
    deadline: Duration = "2s"
    ocr: StrictBool | Name = "eng"
    allowed_hosts: Annotated[list[Annotated[str, AfterValidator(_is_host)]], BeforeValidator(as_list)] = Field([])
    sources: dict[Annotated[str, Field(min_length=1, max_length=100)], dict[str, Any]] = Field({})
    http: dict[str, Any] = Field({})
    model_server: dict[str, Any] | None = None


@dataclass(frozen=True)
class Config:
    model: str | None = None
    reranker: str | None = None
    deadline: float = 2.0
    """Seconds that a search waits for its sources, and again for the reranker."""
    ocr: str | None = "eng"
    allowed_hosts: tuple[str, ...] = ()
    sources: dict[str, Settings] = field(default_factory=dict)
    file: Path | None = None
    secrets: Secrets = field(default_factory=Secrets)
    text: str = field(default="", repr=False)
    http: HttpSettings | None = None
    named: Path | None = None
    """`file` before links were resolved, since a link may be pointed at the next config."""
    model_server: ModelServer | None = None

    @property
    def has_remote_sources(self) -> bool:
        return any(source.type != "folder" for source in self.sources.values())

    def latest_text(self) -> str | None:
        try:
            return self.named.read_text("utf-8-sig") if self.named else self.text
        except OSError, UnicodeDecodeError:
            return None

    def is_outdated(self) -> bool:
        return self.latest_text() != self.text

    def variables(self, *, only_folders: bool) -> list[str]:
        """The names of those without which the file cannot be loaded."""
        written = tomllib.loads(self.text)
        sources = written.pop("sources", {}).values()
        needed = [table for table in sources if not (only_folders and _is_remote(table))]
        return sorted(set(VARIABLE.findall(str([written, needed]))))

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()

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


def load_config(named: str | os.PathLike[str] | None, *, needs_only_folders: bool = False) -> Config:
    """Read the named file, else the user's own if there is one. Never one that lies in the current folder.

    With `needs_only_folders`, another source whose variables are not set is left out, rather than an error.
    """
    if named is None and not (_users_own_file().is_absolute() and _users_own_file().exists()):
        return Config()
    given = Path(os.path.expanduser(named or _users_own_file())).absolute()
    file, secrets = resolve_path(given), Secrets()
    try:
        written = tomllib.loads(text := file.read_text("utf-8-sig"))
        if needs_only_folders and isinstance(tables := written.get("sources"), dict):
            written["sources"] = {name: table for name, table in tables.items() if not _is_remote_and_unset(table)}
        written = _with_variables(written, (), secrets)
        secrets.add_from(written)
        top = parse(_TopLevel, written, "key")
        sources, http = _sources(top.sources, file.parent), _http(top.http, file.parent) if top.http else None
        server = None if top.model_server is None else _model_server(top.model_server, top.model)
    except OSError as error:
        raise InvalidInputError(f"Cannot read the config file {file}: {error.strerror}. Check --config.") from error
    except UnicodeDecodeError:
        raise InvalidInputError(f"{file} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put a Windows path in 'single quotes'." if re.search(r"hex value|'\\'", str(error)) else ""
        raise InvalidInputError(f"{file} is not valid TOML: {error}.{hint}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: {secrets.hide(str(error))}") from None
    model, reranker = (
        str(beside) if name and (beside := resolve_path(name, file.parent)).is_dir() else name
        for name in (top.model, top.reranker)
    )
    ocr = top.ocr if isinstance(top.ocr, str) else Config.ocr if top.ocr else None
    return Config(
        model=server.name if server else model,
        reranker=reranker,
        deadline=parse_duration(top.deadline),
        ocr=ocr,
        allowed_hosts=tuple(top.allowed_hosts),
        sources=sources,
        file=file,
        secrets=secrets,
        text=text,
        http=http,
        named=given,
        model_server=server,
    )


@cache
def connector_class(type_: str) -> type[Connector]:
    installed = _entry_points()
    if type_ not in installed:
        raise InvalidInputError(f"Invalid key type: there is no connector {type_!r}. Valid ones: {choices(installed)}.")
    try:
        found = installed[type_].load()
    except Exception as error:
        raise InvalidInputError(f"Invalid key type: the connector {type_} cannot be loaded ({error}).") from error
    if not (isinstance(found, type) and issubclass(found, Connector)):
        raise InvalidInputError(f"Invalid key type: {installed[type_].value} is not a whyrank.protocol.Connector.")
    return found


def cache_folder() -> Path:
    return resolve_path(os.environ.get("WHYRANK_CACHE") or user_cache_path("whyrank", appauthor=False))


def is_an_index(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, CATALOG_FILE)) and os.path.isdir(os.path.join(folder, LOCK_FOLDER))


def collection_index(folder: Path, model: str | None) -> Path:
    """Where a test collection is indexed, apart from the user's own documents."""
    digest = hashlib.sha256(os.fsencode(f"{folder} {model}")).hexdigest()[:12]
    return cache_folder() / "collections" / f"{folder.name}-{digest}"


def _users_own_file() -> Path:
    return user_config_path("whyrank", appauthor=False) / "whyrank.toml"


@cache
def _entry_points() -> dict[str, EntryPoint]:
    """Our own come last, so that no other package can take their names."""
    found = sorted(entry_points(group=CONNECTORS), key=lambda point: point.module.startswith("whyrank.connectors."))
    return {point.name: point for point in found}


def _sources(tables: dict[str, dict[str, Any]], base: Path) -> dict[str, Settings]:
    sources, problems = {}, []
    for name, table in tables.items():
        try:
            connector = connector_class(str(table.get("type", "folder")))
            sources[name] = parse(connector.Settings, table, "key", base)
            _check_abilities(connector, sources[name])
        except InvalidInputError as error:
            guess = " Without the key type, it is a folder." * ("type" not in table and "path" not in table)
            problems.append(f"[sources.{name}]: {error}{guess}")
    if problems:
        raise InvalidInputError(" ".join(problems))
    return sources


def _http(table: dict[str, Any], base: Path) -> HttpSettings:
    name = "http.oidc"
    try:
        if isinstance(oidc := table.get("oidc"), dict):
            table = table | {"oidc": parse(OidcSettings, oidc, "key")}
        name = "http"
        return parse(HttpSettings, table, "key", base)
    except InvalidInputError as error:
        raise InvalidInputError(f"[{name}]: {error}") from None


def _model_server(table: dict[str, Any], local_model: str | None) -> ModelServer:
    try:
        if local_model:
            raise InvalidInputError("It takes the place of the key model at the top. Take that out.")
        return parse(ModelServer, table, "key")
    except InvalidInputError as error:
        raise InvalidInputError(f"[model_server]: {error}") from None


def _check_abilities(connector: type[Connector], settings: Settings) -> None:
    if settings.live and not connector.can("search"):
        raise InvalidInputError(f"Invalid key live: a {settings.type} source has no search of its own.")
    for key in () if connector.can("listing") else ("every", "cron", "full_every", "max_age"):
        if getattr(settings, key):
            raise InvalidInputError(f"Invalid key {key}: a source of type {settings.type} is only asked live.")


def _is_remote(table: Any) -> bool:
    return isinstance(table, dict) and table.get("type", "folder") != "folder"


def _is_remote_and_unset(table: Any) -> bool:
    return _is_remote(table) and any(name not in os.environ for name in VARIABLE.findall(str(table)))


def _with_variables(value: Any, keys: tuple[str, ...], secrets: Secrets) -> Any:
    def filled(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InvalidInputError(
                f"{'.'.join(keys)}: The environment variable {match[1]} is not set. Set it, or write the value out."
            )
        secrets.add_variable(keys[-1], match[1], os.environ[match[1]])
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {key: _with_variables(item, (*keys, key), secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, keys, secrets) for item in value]
    return VARIABLE.sub(filled, value) if isinstance(value, str) else value
