"""From the names that callers use to rows of the catalog. What lies outside the view does not exist."""

import re
from collections.abc import Sequence
from sqlite3 import Row
from unicodedata import normalize
from urllib.parse import quote, unquote

from whyrank.access import Part, View
from whyrank.chunking.places import location
from whyrank.errors import InvalidInputError, NotFoundError, choices
from whyrank.paths import resolve_path
from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json
from whyrank.stores.selection import Sql, all_of, in_view
from whyrank.stores.sources import all_sources

OWN_SCHEME = "whyrank:"
MOST_SUGGESTIONS = 3
WITH_A_PLACE = re.compile(r"(?P<file>.+\.\w+)(?::|#L|#page=)(?P<number>[0-9]{1,9})(?:[:-]L?[0-9]+)?")
FULL_SOURCE = "s.name || iif(s.writer = '', '', '@' || s.writer)"


def visible_sources(db: Db, view: View) -> list[Source]:
    return list(all_sources(db, view.sources).values())


def only_sources(db: Db, view: View, names: Sequence[str]) -> View:
    """No names means all of them. A plain name covers the writers' sources too, unless a synced source has it."""
    if not names:
        return view
    sources = all_sources(db, view.sources)
    synced = {source.name for source in sources.values() if source.is_synced}

    def names_of(part: Part) -> set[str]:
        source = sources[part.source]
        if source.writer:
            return {source.full_name} | ({source.name} - synced)
        return {source.name, part.prefix.rpartition("/")[2]}  # A folder that a larger one took over keeps its name.

    known_as = {part: names_of(part) for part in view.scope if part.source in sources}
    if unknown := set(names).difference(*known_as.values()):
        valid = choices(map(view.name_of, sources.values()))
        raise NotFoundError(f"Unknown source {choices(unknown)}. Valid ones: {valid}.")
    return view.within(part for part, known in known_as.items() if known & set(names))


def find_document(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None] | None:
    """The document with this passage id, id, URL or path; and the passage, if it was one that was named."""
    documents = _documents_named(db, only_sources(db, view, [source] if source else []), view.prefixes, name)
    documents = [found for found in documents if found["source"] in view.indexed.sources] or documents
    documents = [found for found in documents if found["source_name"] == source] or documents
    if len(documents) > 1:
        listed = choices(f"{document['key']} in {document['source_name']}" for document in documents)
        raise InvalidInputError(f"{name!r} fits several documents: {listed}. Give the id and its source.")
    if not documents:
        return None
    named = "SELECT * FROM passages WHERE public_id = ? AND document = ?"
    return documents[0], db.execute(named, (name, documents[0]["id"])).fetchone()


def find_place(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None] | None:
    """The same, but `cart.py:412`, `cart.py#L412` and `manual.pdf#page=41` name the passage that stands there."""
    if found := find_document(db, view, name, source):
        return found
    if (place := WITH_A_PLACE.fullmatch(name)) and (found := find_document(db, view, place["file"], source)):
        passage = passage_at(db, found[0], int(place["number"]))
        return (found[0], passage) if passage else None
    page, _, anchor = name.partition("#")
    return find_document(db, view, page, source) if anchor and "://" in page else None


def passage_at(db: Db, document: Row, place: int) -> Row | None:
    """The first that reaches a line, page, slide or row."""
    query = "SELECT * FROM passages WHERE document = ? AND last_line >= ? ORDER BY start LIMIT 1"
    passage: Row | None = db.execute(query, (document["id"], place)).fetchone()
    return passage


def _documents_named(db: Db, view: View, prefixes: Sequence[str], name: str) -> list[Row]:
    """By the first way of naming that fits. Another writer's come last, since they can claim any id or URL."""
    visible, relative = in_view(view), name.removeprefix("./")
    spellings = [normalize(form, prefix + relative) for form in ("NFC", "NFD") for prefix in ("", *prefixes)]
    by_id, foreign = Sql("d.key = ?", (name,)), list[Row]()
    for naming in (
        Sql("d.id IN (SELECT document FROM passages WHERE public_id = ?)", (name,)),
        by_id,
        Sql("d.key IN (SELECT value FROM json_each(?))", (as_json(spellings),)),
        *_at_own_url(name),
        Sql("d.url IN (?, ?)", (name, _file_url(name) if view.caller.is_owner else name)),  # It looks at the disk.
    ):
        wanted = all_of([visible, naming])
        documents = db.execute(
            f"SELECT d.*, {_source_columns(view)} FROM documents AS d JOIN sources AS s ON s.id = d.source"
            f" WHERE {wanted.text}",
            wanted.parameters,
        ).fetchall()
        if trusted := [found for found in documents if found["source"] not in view.foreign]:
            return documents if naming is by_id else trusted
        foreign = foreign or documents
    return foreign


def require_document(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None]:
    if found := find_document(db, view, name, source):
        return found
    raise not_found(db, view, name, source)


def require_place(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None]:
    if found := find_place(db, view, name, source):
        return found
    raise not_found(db, view, name, source)


def not_found(db: Db, view: View, name: str, source: str | None) -> NotFoundError:
    if hint := what_was_meant(db, only_sources(db, view, [source] if source else []), name):
        return NotFoundError(f"No passage or document has the id {name!r}. {hint}")
    return no_such_document(name)


def what_was_meant(db: Db, view: View, name: str) -> str | None:
    """For a name in another case, without its folders or with a line past the end, and for a folder."""

    def ids_where(test: str, *parameters: object) -> list[str]:
        visible = in_view(view)
        query = f"SELECT key FROM documents AS d WHERE {test} AND {visible.text} ORDER BY key LIMIT ?"
        return [key for (key,) in db.execute(query, (*parameters, *visible.parameters, MOST_SUGGESTIONS))]

    file = place["file"] if (place := WITH_A_PLACE.fullmatch(name)) else name
    if near := ids_where("substr('/' || key, -?) = ? COLLATE NOCASE", len(file) + 1, f"/{file}"):
        return f"Did you mean {' or '.join(near)}?"
    if inside := ids_where("instr('/' || key, ?)", f"/{name.removeprefix('./').strip('/')}/"):
        return f"That is a folder. Name a document in it, such as {inside[0]}."
    return None


def no_such_document(name: str) -> NotFoundError:
    return NotFoundError(
        f"No passage or document has the id {name!r}. Copy it from a hit; if the text changed, search again."
    )


def passage_rows(db: Db, view: View, passages: Sequence[int]) -> dict[int, Row]:
    rows = db.execute(
        f"SELECT p.*, d.key, d.url, d.modified, d.format, {_source_columns(view)} FROM passages AS p"
        " JOIN documents AS d ON d.id = p.document JOIN sources AS s ON s.id = p.source"
        " WHERE p.id IN (SELECT value FROM json_each(?))",
        (as_json(passages),),
    )
    return {row["id"]: row for row in rows}


def url_of(row: Row) -> str:
    """Some hosts cite only hits that have a URL, so a document without one gets a name in that form."""
    return str(row["url"] or f"{OWN_SCHEME}{quote(row['full_source'], '@')}/{quote(row['key'])}")


def _at_own_url(name: str) -> list[Sql]:
    """The way back from `url_of`, if the name is in that form."""
    source, _, key = name.removeprefix(OWN_SCHEME).partition("/")
    return [Sql(f"{FULL_SOURCE} = ? AND d.key = ?", (unquote(source), unquote(key)))] * name.startswith(OWN_SCHEME)


def location_of(passage: Row) -> str:
    return location(passage["first_line"], passage["last_line"], passage["format"])


def _source_columns(view: View) -> str:
    is_namesake = f"s.id IN ({', '.join(map(str, view.namesakes))})"
    return f"s.writer, {FULL_SOURCE} AS full_source, iif({is_namesake}, {FULL_SOURCE}, s.name) AS source_name"


def _file_url(name: str) -> str:
    try:
        return resolve_path(name).as_uri()
    except ValueError:  # No file can have such a name here.
        return name
