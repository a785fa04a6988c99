"""How complete and how fresh the index is."""

import shlex
import time

from whyrank.access import READER_FORMS, Part, View
from whyrank.config import Config, connector_class
from whyrank.durations import in_words
from whyrank.filters import format_instant
from whyrank.records import Source
from whyrank.replies import JobReply, SkippedDocument, SourceStatus, StatusReply, counted
from whyrank.retrieval.fields import field_names
from whyrank.retrieval.lookup import visible_sources
from whyrank.retrieval.snapshot import Snapshot
from whyrank.settings import Settings
from whyrank.stores.catalog import Db
from whyrank.stores.selection import in_scope, in_view
from whyrank.stores.spaces import all_spaces, count_queued
from whyrank.timetable import next_sync

SKIPPED_LISTED = 10
FAILING = "It is failing. The index's owner can see why."
"""The cause may name a hidden document."""
NEWS_FIRST = (
    "reason IN ('no text', 'binary file', 'picture') OR (version = '' AND reason NOT GLOB 'unreadable*'"
    " AND reason NOT GLOB 'larger*'), key"
)
"""Documents that were meant to be read and could not be, before those that are left out on purpose."""


def status(
    db: Db, snapshot: Snapshot, view: View, config: Config, model: str, jobs: list[JobReply], notes: list[str]
) -> StatusReply:
    visible = snapshot.passages.select(db, view.indexed)
    sources = source_statuses(db, view, config)
    for space in all_spaces(db)[1:] if view.caller.is_owner else []:
        notes = [
            *notes,
            f"A reindex to {space.model} has {counted(count_queued(db, space.id, None), 'passage')} to go. "
            "If it was interrupted, `whyrank reindex` finishes it.",
        ]
    reply = StatusReply(
        documents=sum(source["documents"] for source in sources),
        passages=len(visible.rows),
        pending_vectors=int((visible.mask & ~snapshot.has_vector).sum()),
        model=model,
        sources=sources,
        jobs=jobs,
        notes=notes,
    )
    if snapshot.space.tuning:
        reply["tuning"] = snapshot.space.tuning
    return reply


def source_statuses(db: Db, view: View, config: Config) -> list[SourceStatus]:
    return [
        _source_status(db, view, source, config.sources[source.name] if source.origin == "config" else None)
        for source in visible_sources(db, view)
    ]


def age_of(source: Source) -> str:
    """A sentence to end a note with, if the source was ever read."""
    if not source.last_sync:
        return ""
    return (
        f" Its documents date from {format_instant(source.last_sync)}, {in_words(time.time() - source.last_sync)} ago."
    )


def source_notes(db: Db, view: View, *, with_errors: bool = True) -> list[str]:
    """What makes the sources' answers less than current. A reader learns no cause, and only of their documents."""
    if not view.scope:
        return []
    notes = []
    scope = in_view(view)
    withheld = dict(
        db.execute(
            f"SELECT source, count(*) FROM documents AS d INDEXED BY documents_withheld WHERE withheld AND {scope.text}"
            " GROUP BY source",
            scope.parameters,
        ).fetchall()
    )
    for source in visible_sources(db, view) if view.caller.is_owner or withheld else ():
        if source.error and with_errors and view.caller.is_owner:
            is_synced = Part(source.id, is_live=True) not in view.scope
            age = age_of(source) or " It has never been read to its end." * is_synced
            notes.append(f"The source {source.name} is failing: {source.error}{age}")
        if source.id in withheld:
            command = f"whyrank ingest --confirm-deletions --sync={shlex.quote(source.name)}"
            advice = f" If that was meant, run `{command}`." * view.caller.is_owner
            notes.append(
                f"{counted(withheld[source.id], 'document')} of {source.name} vanished at once, and their deletion is "
                f"withheld.{advice}"
            )
    return notes


def reader_notes(db: Db, view: View) -> list[str]:
    """For the owner. A row that names `eng` for `group:eng` is hidden from those that it was meant for."""
    scope = in_view(view)
    wrong = db.execute(
        "SELECT reader, key FROM readers CROSS JOIN documents AS d USING (audience)"
        " WHERE reader != 'everyone' AND reader NOT GLOB 'user:?*' AND reader NOT GLOB 'group:?*'"
        f" AND {scope.text} LIMIT 1",
        scope.parameters,
    ).fetchall()
    return [
        f"The document {key} names the reader {reader[:80]!r}, who is nobody. {READER_FORMS}" for reader, key in wrong
    ]


def _source_status(db: Db, view: View, source: Source, settings: Settings | None) -> SourceStatus:
    own = view.within(part for part in view.scope if part.source == source.id)
    visible, scope, is_owner = in_view(own.indexed), in_scope(own.scope), view.caller.is_owner
    (documents,) = db.execute(
        f"SELECT count(*) FROM documents AS d WHERE {visible.text}", visible.parameters
    ).fetchone()
    skipped = f"SELECT reason, count(*) FROM skipped AS d WHERE {scope.text} GROUP BY reason"
    examples = f"SELECT key, reason FROM skipped AS d WHERE {scope.text} ORDER BY {NEWS_FIRST} LIMIT {SKIPPED_LISTED}"
    listed = db.execute(examples, scope.parameters).fetchall() if is_owner else []
    due = next_sync(source, settings) if settings else None
    reply = SourceStatus(
        name=view.name_of(source),
        type=source.type,
        documents=documents,
        fields=field_names(db, own),
        skipped=[SkippedDocument(document=key, reason=reason) for key, reason in listed],
        skipped_counts=dict(db.execute(skipped, scope.parameters).fetchall()) if is_owner else {},
        last_sync=format_instant(source.last_sync) if source.last_sync else None,
        next_sync=None if due is None else format_instant(due or time.time()),
        error=source.error if is_owner else source.error and FAILING,
    )
    if source.writer:
        reply["writer"] = source.writer
    if is_owner and source.location and (source.is_folder or source.is_tied):
        reply["path"] = str(source.path / own.scope[0].prefix) if len(own.scope) == 1 else source.location
    if settings and source.is_remote and connector_class(source.type).can("search"):
        reply["live"] = "always" if settings.live else "when named"
    return reply
