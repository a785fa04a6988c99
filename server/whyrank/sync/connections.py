"""Each source's connector, and the one door through which its errors come."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from whyrank.access import Part, is_under
from whyrank.connectors.folder import FolderConnector, FolderSettings
from whyrank.connectors.web import AddedPages
from whyrank.errors import ClosedError, SourceError, StorageError, WhyrankError
from whyrank.protocol import Connector, Context
from whyrank.records import Source
from whyrank.secrecy import Secrets
from whyrank.stores.index import Index
from whyrank.stores.sources import added_urls, own_readers, stored_cursor
from whyrank.sync.registry import Registry
from whyrank.text import single_line, whole

LONGEST_CAUSE = 400


@contextmanager
def as_source_errors(secrets: Secrets) -> Iterator[None]:
    """The cause is cut off, since a traceback would show what the message hides."""
    try:
        yield
    except ClosedError, StorageError:
        raise
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        cause = str(error) if isinstance(error, WhyrankError) else f"{type(error).__name__}: {error}"
        cause = whole(single_line(secrets.hide(cause)))[:LONGEST_CAUSE].rstrip(": ")
        raise SourceError(
            cause + "." * (not cause.endswith((".", "?", "!", ']"'))), getattr(error, "retry_after", None)
        ) from None


def guarded[Item](secrets: Secrets, items: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    with as_source_errors(secrets):
        yield from items()


class Connections:
    """A connector stays open for the engine's life, so that a search does not pay for connecting."""

    def __init__(self, index: Index, registry: Registry) -> None:
        self._index, self._registry = index, registry
        self._open: dict[int, Connector] = {}
        self._lock = threading.Lock()

    def connector(
        self, source: Source, parts: Sequence[Part] = (), urls: Mapping[str, bool] | None = None
    ) -> Connector:
        """`parts` narrow the listing of a folder or of added pages, and `urls` are about to be added."""
        settings = self._registry.settings(source)
        if isinstance(settings, FolderSettings):
            tree = self._registry.tree(source, self._registry.current()[0])
            return FolderConnector.of(settings, self._context(source), tree, parts)
        with self._lock, as_source_errors(self._registry.config.secrets):
            if self._index.closing.is_set():
                raise ClosedError("This engine is closed.")
            if source.id not in self._open:
                self._open[source.id] = self._registry.connector_class(source)(settings, self._context(source))
            connector = self._open[source.id]
        if isinstance(connector, AddedPages):
            return connector.of(
                {**self._added_pages(source, parts), **(urls or {})}, self._registry.config.allowed_hosts
            )
        return connector

    def close(self) -> None:
        with self._lock:
            while self._open:
                with suppress(Exception):
                    self._open.popitem()[1].close()

    def _context(self, source: Source) -> Context:
        return Context(
            self._registry.config.folder,
            self._index.source_folder(source.id),
            self._index.closing,
            partial(self._version_of, source),
            partial(self._is_indexed, source),
            partial(self._indexed_ids, source),
            partial(self._has_cursor, source),
            self._registry.config.secrets.add_from,
            partial(self._indexed_readers, source),
        )

    def _version_of(self, source: Source, key: str) -> str:
        with self._index.catalog.read() as db:
            known = db.execute(
                "SELECT version FROM documents WHERE source = :source AND key = :key"
                " UNION ALL SELECT version FROM skipped WHERE source = :source AND key = :key",
                {"source": source.id, "key": key},
            ).fetchone()
        return str(known[0]) if known else ""

    def _is_indexed(self, source: Source, key: str) -> bool:
        with self._index.catalog.read() as db:
            return bool(db.execute("SELECT 1 FROM documents WHERE source = ? AND key = ?", (source.id, key)).fetchall())

    def _indexed_ids(self, source: Source) -> list[str]:
        with self._index.catalog.read() as db:
            return [key for (key,) in db.execute("SELECT key FROM documents WHERE source = ?", (source.id,))]

    def _indexed_readers(self, source: Source) -> dict[str, tuple[str, ...] | None]:
        with self._index.catalog.read() as db:
            return own_readers(db, source.id)

    def _has_cursor(self, source: Source) -> bool:
        with self._index.catalog.read() as db:
            return stored_cursor(db, source.id) is not None

    def _added_pages(self, source: Source, parts: Sequence[Part]) -> dict[str, bool]:
        with self._index.catalog.read() as db:
            urls = added_urls(db, source.id)
        return {url: urls[url] for url in urls if not parts or any(is_under(url, part.prefix) for part in parts)}
