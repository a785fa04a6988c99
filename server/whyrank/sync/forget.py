"""Taking documents and sources out on request."""

from collections.abc import Sequence

from whyrank.access import Part
from whyrank.errors import InvalidInputError, choices
from whyrank.indexing.vectors import erase_unused_vectors, keep_up
from whyrank.indexing.writer import writing
from whyrank.records import Source
from whyrank.replies import ForgetReply
from whyrank.stores.index import Index
from whyrank.stores.selection import in_scope
from whyrank.stores.sources import added_paths, remove_path
from whyrank.stores.spaces import active_space
from whyrank.sync.registry import Sources


def forget_document(index: Index, source: Source, key: str) -> ForgetReply:
    with writing(index) as batch:
        rows = batch.db.execute("SELECT id FROM documents WHERE source = ? AND key = ?", (source.id, key))
        removed = batch.remove(id_ for (id_,) in rows)
        if source.is_synced and removed:
            batch.db.execute("INSERT OR IGNORE INTO forgotten VALUES (?, ?)", (source.id, key))
    _erase(index)
    notes = [f"The file itself is untouched. {key} stays out until it is ingested by name."] if source.is_synced else []
    return ForgetReply(removed=removed, notes=notes)


def forget_source(index: Index, sources: Sources, namesakes: list[Source], parts: Sequence[Part]) -> ForgetReply:
    """Only `parts` go, since the rest of a source may be another project's."""
    # Inline sources of different projects may share a name. The bare name means the one that is tied to none.
    namesakes = [source for source in namesakes if not source.location] or namesakes
    if len(namesakes) > 1:
        listed = choices(source.location for source in namesakes)
        raise InvalidInputError(
            f"Several sources are named {namesakes[0].name}, tied to {listed}. Choose one with --in FOLDER."
        )
    (source,) = namesakes
    with index.lock(f"source-{source.id}"), writing(index) as batch:
        if any(part.source == source.id and not part.prefix for part in parts):
            removed = batch.remove_source(source.id)
            for path in added_paths(batch.db):
                if (owner := sources.owner_of(path)) and owner.id == source.id:
                    remove_path(batch.db, path)
        else:
            scope = in_scope(tuple(parts))
            rows = batch.db.execute(f"SELECT id FROM documents AS d WHERE {scope.text}", scope.parameters)
            removed = batch.remove(id_ for (id_,) in rows)
    _erase(index)
    notes = []
    if source.origin == "config" and source.id in sources.by_id:
        notes.append(f"{source.name} is still in the config, so it will be indexed again. Take it out there.")
    elif source.is_synced:
        notes.append("The files are untouched, and are indexed again when their folder is searched or ingested.")
    return ForgetReply(removed=removed, notes=notes)


def _erase(index: Index) -> None:
    erase_unused_vectors(index)
    with index.catalog.read() as db:
        space = active_space(db)
    keep_up(index, space.id, is_idle=True)
    index.catalog.empty_log()
