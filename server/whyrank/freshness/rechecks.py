"""Confirming hits at their source. A source's changes do not tell what was deleted, nor always what was altered."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from sqlite3 import Row
from typing import NamedTuple

from whyrank.background import in_background
from whyrank.errors import WhyrankError
from whyrank.freshness.deadline import Deadline
from whyrank.records import Source
from whyrank.retrieval.search import Trace
from whyrank.stores.catalog import Db, as_json
from whyrank.sync.connections import Connections
from whyrank.sync.intake import Intake, Means
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry

MOST_REMEMBERED = 10_000


class _Check(NamedTuple):
    started: float
    failures: Future[dict[str, str]]
    """The documents that could not be read, each with the reason."""


class Outcome(NamedTuple):
    has_changed: bool
    causes: dict[int, str]
    """For each source whose hits are not all confirmed."""


class Rechecks:
    def __init__(self, means: Means, registry: Registry, connections: Connections) -> None:
        self._means, self._registry, self._connections = means, registry, connections
        self._checks: dict[tuple[int, str], _Check] = {}
        self._lock = threading.Lock()

    def confirm(
        self, trace: Trace, since: Mapping[int, float], spare: int, deadline: Deadline, options: SyncOptions
    ) -> Outcome:
        """`since` says, by source, how recent a confirmation must be. The `spare` next candidates are confirmed too."""
        candidates, choice = trace.ranking.candidates, trace.choice
        passages = [id_ for hit in trace.shown for id_ in (hit.id, *choice.copies_elsewhere(hit, candidates)[:5])]
        passages += [hit.id for hit in trace.fused[:spare]]
        documents = [row for row in _documents(candidates.db, candidates.documents(passages)) if row["source"] in since]
        checks = self._checks_for(documents, since, options)
        wait({check.failures for check in checks}, deadline.left())
        causes = {}
        for document, check in zip(documents, checks, strict=True):
            if not check.failures.done():
                causes[document["source"]] = f"it did not answer within {deadline}"
            elif isinstance(error := check.failures.exception(), WhyrankError):
                causes[document["source"]] = str(error).rstrip(".")
            elif reason := check.failures.result().get(document["key"]):
                causes[document["source"]] = f"{document['key']} is {reason}"
        with self._means.index.catalog.read() as db:
            now = _documents(db, [row["id"] for row in documents])
        return Outcome(list(map(tuple, now)) != list(map(tuple, documents)), causes)

    def _checks_for(self, documents: list[Row], since: Mapping[int, float], options: SyncOptions) -> list[_Check]:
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
                check = _Check(
                    time.time(), in_background(partial(self._read, sources.get(id_), keys, options), "recheck")
                )
                self._checks |= {(id_, key): check for key in keys}
            return [self._checks[row["source"], row["key"]] for row in documents]

    def _read(self, source: Source | None, keys: list[str], options: SyncOptions) -> dict[str, str]:
        if source is None:
            return {}
        intake = Intake(self._means, source, self._connections.connector(source), options, has_lock=False)
        intake.read_again(keys)
        return {key: skipped.reason for key, skipped in intake.skipped.items() if skipped.failed}


def _documents(db: Db, ids: Sequence[int]) -> list[Row]:
    """Those whose deletion is withheld are known to be gone, and wait for their owner's word."""
    return db.execute(
        "SELECT id, source, key, digest FROM documents WHERE NOT withheld AND id IN (SELECT value FROM json_each(?))"
        " ORDER BY id",
        (as_json(ids),),
    ).fetchall()
