"""Confirming hits at their source. A source's changes do not tell what was deleted, nor always what was altered."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from sqlite3 import Row
from typing import NamedTuple

from whyrank.background import in_background
from whyrank.errors import SourceError, WhyrankError
from whyrank.freshness.deadline import Deadline
from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json
from whyrank.stores.sources import change_source
from whyrank.sync.connections import Connections
from whyrank.sync.intake import Intake, Means
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry

MOST_REMEMBERED = 10_000


class _Read(NamedTuple):
    failures: dict[str, str]
    """The documents that could not be read, each with the reason."""
    deleted: set[str]
    """Those that are gone, and still in the index."""


class _Check(NamedTuple):
    started: float
    read: Future[_Read]


class Outcome(NamedTuple):
    has_changed: bool
    gone: dict[int, int]
    """Documents that the search must pass over, each with its source."""
    causes: dict[int, str]
    """For each source whose hits are not all confirmed."""


class Rechecks:
    def __init__(
        self, means: Means, registry: Registry, connections: Connections, options: Callable[[], SyncOptions]
    ) -> None:
        self._means, self._registry, self._connections, self._options = means, registry, connections, options
        self._checks: dict[tuple[int, str], _Check] = {}
        self._lock = threading.Lock()

    def confirm(self, db: Db, ids: Sequence[int], since: Mapping[int, float], deadline: Deadline) -> Outcome:
        """`ids` are documents as `db` has them. `since` says, by source, how recent a confirmation must be."""
        documents = [row for row in _documents(db, ids) if row["source"] in since]
        checks = self._checks_for(documents, since)
        wait({check.read for check in checks}, deadline.left())
        causes, gone = {}, {}
        for document, check in zip(documents, checks, strict=True):
            if not check.read.done():
                causes[document["source"]] = f"it did not answer within {deadline}"
            elif isinstance(error := check.read.exception(), WhyrankError):
                causes[document["source"]] = str(error).rstrip(".")
            elif reason := check.read.result().failures.get(document["key"]):
                causes[document["source"]] = f"{document['key']} is {reason}"
            elif document["key"] in check.read.result().deleted:
                gone[document["id"]] = document["source"]
        with self._means.index.catalog.read() as latest:
            now = _documents(latest, [row["id"] for row in documents])
        return Outcome(bool(gone) or list(map(tuple, now)) != list(map(tuple, documents)), gone, causes)

    def _checks_for(self, documents: list[Row], since: Mapping[int, float]) -> list[_Check]:
        sources = self._registry.current()[0].by_id
        with self._lock:
            if len(self._checks) > MOST_REMEMBERED:
                self._checks.clear()
            unchecked: dict[int, list[str]] = {}
            for row in documents:
                known = self._checks.get((row["source"], row["key"]))
                if not known or known.started < since[row["source"]]:
                    unchecked.setdefault(row["source"], []).append(row["key"])
            for id_, keys in unchecked.items():
                work = partial(self._read, sources.get(id_), keys)
                self._checks |= dict.fromkeys(
                    ((id_, key) for key in keys), _Check(time.time(), in_background(work, "recheck"))
                )
            return [self._checks[row["source"], row["key"]] for row in documents]

    def _read(self, source: Source | None, keys: list[str]) -> _Read:
        if source is None:
            return _Read({}, set())
        intake = Intake(self._means, source, self._connections.connector(source), self._options(), has_lock=False)
        try:
            intake.read_again(keys)
        except SourceError as error:
            if error.retry_after:
                with self._means.index.catalog.write() as db:
                    change_source(db, source.id, not_before=time.time() + error.retry_after)
            raise
        return _Read({key: skipped.reason for key, skipped in intake.skipped.items() if skipped.failed}, intake.deleted)


def _documents(db: Db, ids: Sequence[int]) -> list[Row]:
    """Those whose deletion is withheld are known to be gone, and wait for their owner's word."""
    return db.execute(
        "SELECT id, source, key, digest, audience FROM documents"
        " WHERE NOT withheld AND id IN (SELECT value FROM json_each(?)) ORDER BY id",
        (as_json(ids),),
    ).fetchall()
