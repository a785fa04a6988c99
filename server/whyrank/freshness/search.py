"""A search that is as current as it asks to be, or says in a note why it is not."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from whyrank.access import Caller, Part, Scope, View
from whyrank.arguments import SearchArguments
from whyrank.errors import NotFoundError, WhyrankError
from whyrank.filters import parse_condition
from whyrank.freshness.deadline import Deadline
from whyrank.freshness.live import Live
from whyrank.freshness.notes import Notes
from whyrank.freshness.pulls import Pulls
from whyrank.freshness.rechecks import Rechecks
from whyrank.indexing.backlog import Backlog
from whyrank.records import Source
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.live_lists import Latest, LiveAnswer
from whyrank.retrieval.lookup import no_such_document, only_sources, require_place
from whyrank.retrieval.reranking import Patience
from whyrank.retrieval.search import Searcher, Trace
from whyrank.retrieval.status import age_of
from whyrank.stores.catalog import Db
from whyrank.sync.connections import Connections
from whyrank.sync.intake import Means
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import Syncer

FEWEST_LIVE, MOST_LIVE = 10, 30
SHARE_FOR_RECHECKS = 0.25
VECTOR_SECONDS = 0.25
"""What a server's hybrid search waits for the vectors of what it pulled."""
LOOK_AHEAD = 4

type Told = Callable[[Trace], list[int]]
"""The documents, besides the hits, that a reply will say something of."""


class FreshSearch:
    def __init__(
        self,
        means: Means,
        registry: Registry,
        connections: Connections,
        syncer: Syncer,
        backlog: Backlog,
        searcher: Searcher,
    ) -> None:
        self._catalog, self._registry, self._backlog, self._searcher = means.index.catalog, registry, backlog, searcher
        self._syncer, self._pulls = syncer, Pulls(registry, syncer)
        self._notes = Notes(registry, self._pulls)
        self._rechecks = Rechecks(means, registry, connections, self._unlocked)
        self._live = Live(means, registry, connections)
        self._start_up: tuple[threading.Event | None, Deadline] | None = None

    def start_serving(self, has_read_folders: threading.Event | None) -> None:
        """The first searches share one deadline for the first syncs."""
        self._start_up = has_read_folders, Deadline(self._registry.config.deadline)
        self.warm_up()

    @property
    def leaves_sources_alone(self) -> bool:
        """Whether a search without `max_age` pulls, asks and awaits none."""
        config, has_read_folders = self._registry.config, self._start_up and self._start_up[0]
        if config.has_remote_sources or (has_read_folders and not has_read_folders.is_set()):
            return False
        return not any(settings.max_age for settings in config.sources.values())

    def warm_up(self) -> None:
        self.drop_old_results()
        sources, scope = self._registry.current()
        for part in scope:
            source = sources.by_id[part.source]
            if source.is_remote and (self._registry.settings(source).live or not part.is_live):
                self._live.warm_up(source)

    def drop_old_results(self) -> None:
        for part in self._registry.scope():
            if part.is_live:
                self._live.drop_old_results(part.source)

    def read_new_sources(self, seconds: float, options: SyncOptions) -> None:
        """Those, other than folders, that were never read."""
        deadline = Deadline(max(seconds, self._registry.config.deadline))
        self._pulls.pull(self._pulls.unread(self._registry.scope()), deadline, options=options)

    @contextmanager
    def answered(
        self, caller: Caller, arguments: SearchArguments, patience: Patience, also_told: Told = lambda trace: []
    ) -> Iterator[Trace]:
        """The trace's picture of the index holds while the context is open."""
        lagging = self._syncer.lagging()  # Before the index is looked at, since the sync may end in between.
        if self._registry.is_replica or (not arguments.max_age and self.leaves_sources_alone):
            with self._searcher.reading() as (db, snapshot):  # One transaction does for the whole search.
                whole = self._registry.view(db, caller, snapshot.state)
                view = only_sources(db, whole, arguments.sources)
                notes = self._notes.standing(db, snapshot.state, view.indexed)
                notes += self._notes.on_lagging(db, view, lagging)
                notes += self._notes.on_replica(db, view, arguments) if self._registry.is_replica else []
                candidates = self._searcher.gather(db, snapshot, whole, arguments, notes, patience)
                self._hurry_vectors(candidates)
                yield self._searcher.answer(candidates, arguments, patience)
            return
        deadline = Deadline(self._registry.config.deadline)
        for condition in arguments.where:  # Before anything is sent to anyone.
            parse_condition(condition)
        view, concerned = self._named(caller, arguments, deadline)
        ages = self._pulls.allowed_ages(concerned, arguments.max_age)
        keeping = SHARE_FOR_RECHECKS if self._to_confirm(ages, deadline) else 0
        asked = self._ask_live(view, arguments)
        notes = self._await_start_up(view)
        slow = self._pulls.pull(ages, deadline, keeping) if ages else []
        latest = Latest(self._live_answers(asked, deadline, keeping, notes, caller))
        with self._catalog.read() as db:
            notes += self._notes.on_sources(db, view, ages, slow, deadline)
            notes += self._notes.on_lagging(db, view, lagging - {part.source for part in ages})
        since, spare, causes = self._to_confirm(ages, deadline), 0, dict[int, str]()
        while True:
            if ages or asked:
                keeping = SHARE_FOR_RECHECKS * bool(since)
                self._await_vectors(view, arguments, patience, deadline, keeping, bool(latest.answers))
            with self._searcher.reading() as (db, snapshot):
                began, whole = time.monotonic(), self._registry.view(db, caller)
                candidates = self._searcher.gather(db, snapshot, whole, arguments, notes, patience, latest)
                self._hurry_vectors(candidates)
                trace = self._searcher.answer(candidates, arguments, patience)
                if since and not spare:  # Loading a model is no source's fault.
                    deadline.extend(time.monotonic() - began)
                if since:
                    has_time = bool(deadline.left())
                    documents = list({*trace.documents_named(spare), *also_told(trace)} - latest.gone)
                    outcome = self._rechecks.confirm(db, documents, since, deadline)
                    causes |= outcome.causes
                    self._pulls.list_soon(part for part in ages if part.source in outcome.gone.values())
                    if outcome.has_changed and not has_time:
                        causes = dict.fromkeys(since, f"too many had changed for {deadline}") | causes
                    if outcome.has_changed:  # Even out of time, since a change may be one of readers.
                        since = {source: moment for source, moment in since.items() if source not in causes}
                        latest = latest._replace(gone=latest.gone | set(outcome.gone))
                        spare = LOOK_AHEAD * max(spare, arguments.limit)
                        continue
                if causes:
                    candidates.notes.extend(self._notes.on_unconfirmed(db, whole, causes))
                    trace = self._searcher.answer(candidates, arguments, patience)
                yield trace
                return

    def confirm_readers(self, caller: Caller, name: str, source: str | None) -> list[str]:
        """Before a fetch, with notes for it. A source's max_age bounds how long a reader keeps what was taken away."""
        has_limits = any(settings.max_age for settings in self._registry.config.sources.values())
        if caller.is_owner or self._registry.is_replica or not has_limits:
            return []
        deadline = Deadline(self._registry.config.deadline)
        with self._catalog.read() as db:
            ages = self._pulls.allowed_ages(self._of_concern(db, self._registry.view(db, caller)), None)
        slow = self._pulls.pull(ages, deadline, SHARE_FOR_RECHECKS)
        with self._catalog.read() as db:
            view = self._registry.view(db, caller)
            document, _ = require_place(db, view, name, source)
            outcome = self._rechecks.confirm(db, [document["id"]], self._to_confirm(ages, deadline), deadline)
            if outcome.gone:
                raise no_such_document(name)
            view = view.within(part for part in view.scope if part.source == document["source"])
            return self._notes.on_sources(db, view, ages, slow, deadline) + self._notes.on_unconfirmed(
                db, view, outcome.causes
            )

    def _named(self, caller: Caller, arguments: SearchArguments, deadline: Deadline) -> tuple[View, Scope]:
        """The sources that the search names, and those that it may have to pull."""
        with self._catalog.read() as db:
            view = self._registry.view(db, caller)
            concerned = self._of_concern(db, view)
            try:
                view = only_sources(db, view, arguments.sources)
                return view, view.scope if arguments.sources else concerned
            except NotFoundError:
                if caller.is_owner:
                    raise
        # The source may just have been opened to this reader.
        self._pulls.pull(self._pulls.allowed_ages(concerned, arguments.max_age), deadline)
        with self._catalog.read() as db:
            view = only_sources(db, self._registry.view(db, caller), arguments.sources)
            return view, view.scope

    def _of_concern(self, db: Db, view: View) -> Scope:
        """A reader's search neither touches nor waits for a source in which nothing could be theirs."""
        if view.caller.is_owner:
            return view.scope
        sources, scope = self._registry.current(db)
        configured = (source for source in sources.by_id.values() if source.origin == "config")
        wanted = {source.id for source in configured if self._registry.settings(source).readers_origin}
        wanted.update(view.sources)
        return tuple(part for part in scope if part.source in wanted)

    def _hurry_vectors(self, candidates: Candidates) -> None:
        if not candidates.has_all_vectors:
            self._backlog.ask_for_turn()

    def _unlocked(self) -> SyncOptions:
        return SyncOptions(after_batch=self._backlog.wake)

    def _await_start_up(self, view: View) -> list[str]:
        if self._start_up is None:
            return []
        has_read_folders, deadline = self._start_up
        if deadline.left():
            self._pulls.pull(self._pulls.unread(view.scope), deadline)
        if not has_read_folders or has_read_folders.is_set():
            return []
        sees_folders = {source.id for source in self._registry.current()[0].folders}.intersection(view.sources)
        if sees_folders and not has_read_folders.wait(deadline.left()):
            return ["The folders are still being read, so some documents may be missing or out of date."]
        return []

    def _ask_live(self, view: View, arguments: SearchArguments) -> list[tuple[Source, Future[LiveAnswer]]]:
        if not self._registry.config.sources:
            return []
        sources, asked = self._registry.current()[0].by_id, []
        limit = min(max(arguments.limit, FEWEST_LIVE), MOST_LIVE)
        for part in view.scope:
            source = sources.get(part.source)
            if source and self._registry.is_asked_live(source, arguments.sources, view.caller):
                asked.append((source, self._live.ask(source, part, arguments.query.strip(), limit, self._unlocked())))
        return asked

    def _live_answers(
        self,
        asked: list[tuple[Source, Future[LiveAnswer]]],
        deadline: Deadline,
        keeping: float,
        notes: list[str],
        caller: Caller,
    ) -> list[LiveAnswer]:
        wait([answer for _, answer in asked], deadline.left(keeping))
        answers = []
        for source, answer in asked:
            if not answer.done():
                cause = f"It did not answer within {deadline}."
            elif isinstance(error := answer.exception(), WhyrankError):
                cause = str(error) if caller.is_owner else "It is failing."
            else:
                answers.append(answer.result())
                continue
            notes.append(f"The live search of {source.name} is missing from this answer. {cause}{age_of(source)}")
        return answers

    def _await_vectors(
        self,
        view: View,
        arguments: SearchArguments,
        patience: Patience,
        deadline: Deadline,
        keeping: float,
        is_live: bool,
    ) -> None:
        """So that what has just arrived is found by its meaning too."""
        if arguments.mode == "keyword":
            return
        is_needed = arguments.mode == "vector" or is_live
        seconds = (
            deadline.left(keeping)
            if is_needed or patience.model is None
            else min(deadline.left(keeping), VECTOR_SECONDS)
        )
        self._backlog.wait_for_latest(view.scope, deadline.asked_at, seconds, even_if_busy=is_needed)

    def _to_confirm(self, ages: dict[Part, float], deadline: Deadline) -> dict[int, float]:
        """By source, the time from which on a hit must have been seen there. One that is failing is left alone."""
        sources, since = self._registry.current()[0].by_id if ages else {}, {}
        for part, age in ages.items():
            if (source := sources.get(part.source)) and not source.error and self._registry.can_recheck(source):
                moment = deadline.asked_at - max(age, self._pulls.min_age(source))
                if (source.last_full_sync or 0) < moment and not self._notes.reason_to_rest(source, deadline):
                    since[source.id] = moment
        return since
