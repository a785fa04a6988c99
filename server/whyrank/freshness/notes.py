"""Why an answer is less current than it was asked to be. A reader learns no cause that a source gave."""

import time

from whyrank.access import Part, View
from whyrank.arguments import SearchArguments
from whyrank.durations import in_words
from whyrank.freshness.deadline import Deadline
from whyrank.freshness.pulls import Pulls
from whyrank.records import Source
from whyrank.retrieval.lookup import visible_sources
from whyrank.retrieval.status import age_of, source_notes
from whyrank.stores.catalog import Db, State
from whyrank.stores.sources import all_sources
from whyrank.sync.registry import Registry
from whyrank.sync.syncer import RESTART


class Notes:
    def __init__(self, registry: Registry, pulls: Pulls) -> None:
        self._registry, self._pulls = registry, pulls
        self._quiet: object = None

    def standing(self, db: Db, state: State, view: View) -> list[str]:
        """Those that hold whatever a search asks for. That there are none stays true until something is written."""
        if self._quiet == (moment := (state, view.rights)):
            return []
        notes = self.on_sources(db, view, {}, [], Deadline(0))
        self._quiet = None if notes else moment
        return notes

    def on_sources(
        self, db: Db, view: View, ages: dict[Part, float], slow: list[Part], deadline: Deadline
    ) -> list[str]:
        view = view.indexed
        notes = source_notes(db, view)
        unread = {part.source for part in self._pulls.unread(view.scope)} if self._registry.config.sources else set()
        for source in visible_sources(db, view) if ages or unread else ():
            own = [part for part in ages if part.source == source.id]
            if any(part in slow for part in own):
                notes.append(f"The source {source.name} could not be read in time for {deadline}.{age_of(source)}")
            elif source.error:
                notes += [] if view.caller.is_owner else [f"The source {source.name} is failing.{age_of(source)}"]
            elif source.id in unread:
                notes.append(f"The source {source.name} has not been read to its end yet, so documents may be missing.")
            elif any(self._pulls.is_stale(source, part, ages[part], deadline.asked_at) for part in own):
                cause = (
                    self.reason_to_rest(source, deadline) or f"Its min_age is {in_words(self._pulls.min_age(source))}."
                )
                notes.append(f"The source {source.name} was not asked again. {cause}{age_of(source)}")
        return notes

    def on_lagging(self, db: Db, view: View, lagging: set[int]) -> list[str]:
        return [
            f"Files in {source.name} have changed and are still being read, so hits may be missing or out of date."
            for source in (visible_sources(db, view) if lagging else ())
            if source.id in lagging
        ]

    def on_replica(self, db: Db, view: View, arguments: SearchArguments) -> list[str]:
        """For each source that any other server would have asked."""
        ages, sources, notes = (
            self._pulls.allowed_ages(view.scope, arguments.max_age),
            all_sources(db, view.sources),
            {},
        )
        for part in view.scope:
            source = sources[part.source]
            is_stale = part in ages and time.time() - (source.last_sync or 0) > ages[part]
            if source.is_folder and not source.last_sync:
                notes[source.id] = f"The source {source.name} had not been read to its end when this replica was made."
            elif is_stale or self._registry.is_asked_live(source, arguments.sources, view.caller):
                notes[source.id] = f"This is a replica, so the source {source.name} was not asked.{age_of(source)}"
        return list(notes.values())

    def reason_to_rest(self, source: Source, deadline: Deadline) -> str | None:
        if (pause := (source.not_before or 0) - deadline.asked_at) > 0:
            return f"It limits the rate of requests, for another {in_words(pause)}."
        return RESTART if self._registry.is_superseded(source) else None

    def on_unconfirmed(self, db: Db, view: View, causes: dict[int, str]) -> list[str]:
        return [
            f"The hits from {source.name} could not be confirmed"
            + (f": {causes[source.id]}." if view.caller.is_owner else ".")
            + age_of(source)
            for source in visible_sources(db, view)
            if source.id in causes
        ]
