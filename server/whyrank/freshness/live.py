"""Asking sources that have a search of their own. What they return is stored, and so ranked like everything else."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from whyrank.access import Part
from whyrank.background import in_background
from whyrank.durations import parse_duration
from whyrank.errors import SourceError, WhyrankError
from whyrank.indexing.writer import writing
from whyrank.records import Deleted, Document, Found, Skipped, Source
from whyrank.retrieval.live_lists import LiveAnswer
from whyrank.stores.catalog import document_text
from whyrank.stores.sources import change_source
from whyrank.sync.connections import Connections, as_source_errors, guarded
from whyrank.sync.intake import Intake, Means
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.text import clean, whole

KEPT_SECONDS = 3600
"""How long a live-only source's results can be fetched."""
STAMP_SECONDS = 600
MOST_SNIPPETS = 20
MOST_REMEMBERED = 200


class _Asked(NamedTuple):
    started: float
    limit: int
    answer: Future[LiveAnswer]


class Live:
    def __init__(self, means: Means, registry: Registry, connections: Connections) -> None:
        self._means, self._registry, self._connections = means, registry, connections
        self._asked: dict[tuple[int, str], _Asked] = {}
        self._lock, self._storing = threading.Lock(), threading.Lock()

    def ask(self, source: Source, part: Part, query: str, limit: int, options: SyncOptions) -> Future[LiveAnswer]:
        """The same query is not sent again while it is under way, nor within the source's min_age."""
        min_age = min(parse_duration(self._registry.settings(source).min_age), KEPT_SECONDS)
        with self._lock:
            last = self._asked.get((source.id, query))
            if not last or last.limit < limit or (last.answer.done() and time.time() - last.started >= min_age):
                if len(self._asked) > MOST_REMEMBERED:
                    self._asked.clear()
                answer = in_background(partial(self._search, source, part, query, limit, options), "live")
                last = self._asked[source.id, query] = _Asked(time.time(), limit, answer)
            return last.answer

    def warm_up(self, source: Source) -> None:
        def work() -> None:
            with suppress(WhyrankError), as_source_errors(self._means.secrets):  # A search will meet it again.
                self._connections.connector(source).warm_up()

        in_background(work, "warm-up")

    def drop_old_results(self, source: int) -> None:
        query = "SELECT id FROM documents WHERE source = ? AND CAST(version AS INTEGER) < ?"
        parameters = (source, time.time() - KEPT_SECONDS - STAMP_SECONDS)
        with self._means.index.catalog.read() as db:
            if not db.execute(query, parameters).fetchall():
                return
        with writing(self._means.index) as batch:
            batch.remove(id_ for (id_,) in batch.db.execute(query, parameters))

    def _search(self, source: Source, part: Part, query: str, limit: int, options: SyncOptions) -> LiveAnswer:
        if (pause := (source.not_before or 0) - time.time()) > 0:
            raise SourceError(f"It asked to be left alone for another {pause:.0f} s.")
        connector = self._connections.connector(source)
        try:
            found = list(islice(guarded(self._means.secrets, lambda: connector.search(query, limit)), limit))
        except SourceError as error:
            self._record(source, part, str(error), error.retry_after)
            raise
        self._record(source, part, None, None)
        intake = Intake(self._means, source, connector, options, has_lock=False)
        if not part.is_live:
            intake.take(lambda: found)
            return LiveAnswer(source, [(item.id, None) for item in found if not isinstance(item, Skipped | Deleted)])
        snippets = [self._snippet(item) for item in found if isinstance(item, Document)]
        with self._storing:
            self.drop_old_results(source.id)
            intake.take(partial(self._with_earlier_snippets, source, snippets))
        return LiveAnswer(source, [(snippet.id, snippet.text) for snippet in snippets])

    def _record(self, source: Source, part: Part, error: str | None, retry_after: float | None) -> None:
        """A source that is also synced has its syncs' error."""
        news: dict[str, str | float | None] = {"not_before": time.time() + retry_after} if retry_after else {}
        news |= {"error": error} if part.is_live and error != source.error else {}
        if news:
            with self._means.index.catalog.write() as db:
                change_source(db, source.id, **news)

    def _snippet(self, document: Document) -> Document:
        hide = self._means.secrets.hide_in_document
        return replace(
            document, id=hide(whole(document.id)), text=hide(clean(document.text).replace("\f", "\n").strip())
        )

    def _with_earlier_snippets(self, source: Source, snippets: Sequence[Document]) -> list[Found]:
        """Another query brings another part of a document. The earlier ones stay, so that their ids can be fetched."""
        stamp, documents = str(int(time.time()) // STAMP_SECONDS * STAMP_SECONDS), list[Found]()
        for id_, first in {snippet.id: snippet for snippet in reversed(snippets)}.items():
            with self._means.index.catalog.read() as db:
                rows = db.execute("SELECT id FROM documents WHERE source = ? AND key = ?", (source.id, id_))
                earlier = "".join(document_text(db, document) for (document,) in rows).split("\n\f")
            texts = dict.fromkeys(filter(None, [*(s.text for s in snippets if s.id == id_), *earlier]))
            documents.append(
                replace(first, text="\n\f".join(islice(texts, MOST_SNIPPETS)), format="text", version=stamp)
            )
        return documents
