"""Taking documents and sources out on request."""

from collections.abc import Sequence
from pathlib import Path

from whyrank.access import Part
from whyrank.errors import InvalidInputError, StorageError, choices
from whyrank.indexing.erasure import erase_traces, owe_erasure
from whyrank.indexing.writer import writing
from whyrank.records import Source
from whyrank.replies import ForgetReply
from whyrank.stores.index import Index
from whyrank.stores.selection import in_scope
from whyrank.stores.sources import added_paths, remove_path
from whyrank.sync.folders import Sources

REMEDY = "A running server finishes that within minutes, and `whyrank reindex` at once."


def forget_document(index: Index, source: Source, key: str) -> ForgetReply:
    with writing(index) as batch:
        owed = owe_erasure(index, source.id)
        rows = batch.db.execute("SELECT id FROM documents WHERE source = ? AND key = ?", (source.id, key))
        removed = batch.remove(id_ for (id_,) in rows)
        if source.is_synced and removed:
            batch.db.execute("INSERT OR IGNORE INTO forgotten VALUES (?, ?)", (source.id, key))
    original = "The file itself" if source.is_folder else "The original"
    notes = [f"{original} is untouched. {key} stays out until it is ingested by name."] if source.is_synced else []
    return ForgetReply(removed=removed, notes=notes + _erase(index, source, owed))


def forget_source(index: Index, sources: Sources, namesakes: list[Source], parts: Sequence[Part]) -> ForgetReply:
    """Only `parts` go, since the rest of a source may be another project's."""
    # A shared name means first the source that left the config, then the inline one that is tied to no project.
    hidden = [source for source in namesakes if source.id not in sources.by_id]
    namesakes = hidden[:1] or [source for source in namesakes if not source.location] or namesakes
    if len(namesakes) > 1:
        listed = choices(source.location for source in namesakes)
        raise InvalidInputError(
            f"Several sources are named {namesakes[0].name}, tied to {listed}. Choose one with --in FOLDER."
        )
    (source,) = namesakes
    with index.lock(f"source-{source.id}"), writing(index) as batch:
        owed = owe_erasure(index, source.id)
        if any(part.source == source.id and not part.prefix for part in parts):
            removed = batch.remove_source(source.id)
            index.drop_source_folder(source.id)
            for path in added_paths(batch.db):
                if (owner := sources.owner_of(path)) and owner.id == source.id:
                    remove_path(batch.db, path)
        else:
            scope = in_scope(tuple(parts))
            rows = batch.db.execute(f"SELECT id FROM documents AS d WHERE {scope.text}", scope.parameters)
            removed = batch.remove(id_ for (id_,) in rows)
    notes = []
    if source.origin == "config" and source.id in sources.by_id:
        notes.append(f"{source.name} is still in the config, so it will be indexed again. Take it out there.")
    elif source.is_folder:
        notes.append("The files are untouched. The next ingest, serve or search command on them adds them again.")
    return ForgetReply(removed=removed, notes=notes + _erase(index, source, owed))


def _erase(index: Index, source: Source, owed: Path) -> list[str]:
    """Returns a note if something is left."""
    try:
        is_erased = erase_traces(index, [source.id])
    except StorageError as error:
        raise StorageError(f"No search finds it now, but its traces are not erased. {error} {REMEDY}") from error
    if not is_erased:
        return [f"Another process was still reading, so the text stays in the catalog's files. {REMEDY}"]
    owed.unlink(missing_ok=True)
    return []
