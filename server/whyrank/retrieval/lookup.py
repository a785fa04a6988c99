"""From the names that callers use to rows of the catalog. What lies outside the view does not exist."""

from collections.abc import Sequence
from dataclasses import replace
from sqlite3 import Row
from unicodedata import normalize
from urllib.parse import quote

from whyrank.access import View
from whyrank.chunking.places import location
from whyrank.errors import InvalidInputError, NotFoundError, choices
from whyrank.filters import BUILT_IN_FIELDS, Condition
from whyrank.paths import resolve_path
from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json
from whyrank.stores.selection import Sql, all_of, in_view
from whyrank.stores.sources import all_sources


def visible_sources(db: Db, view: View) -> list[Source]:
    """A reader sees a source only through its documents, or if it is only asked live, as one of its readers."""
    ids, sources = set(view.sources), all_sources(db)
    if not view.caller.is_owner:
        visible = in_view(view)
        rows = db.execute(f"SELECT DISTINCT source FROM documents AS d WHERE {visible.text}", visible.parameters)
        ids = {source for (source,) in rows}
        ids |= {
            part.source for part in view.scope if part.is_live and view.caller.is_among(sources[part.source].readers)
        }
    return [source for source in sources.values() if source.id in ids]


def only_sources(db: Db, view: View, names: Sequence[str]) -> View:
    """No names means all of them."""
    if not names:
        return view
    sources = visible_sources(db, view)
    valid = {source.id: source.name for source in sources}
    # A folder that a larger one took over still answers to its own name.
    known_as = {
        part: {valid[part.source], part.prefix.rpartition("/")[2]} for part in view.scope if part.source in valid
    }
    if unknown := set(names).difference(*known_as.values()):
        raise NotFoundError(f"Unknown source {choices(unknown)}. Valid ones: {choices(valid.values())}.")
    return View(view.caller, tuple(part for part, known in known_as.items() if known & set(names)))


def common_values(db: Db, view: View, field: str, count: int) -> list[str]:
    visible = in_view(view)
    rows = db.execute(
        "SELECT f.text FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document"
        f" WHERE f.name = ? AND {visible.text} GROUP BY f.text ORDER BY count(*) DESC LIMIT ?",
        (field, *visible.parameters, count),
    )
    return [text for (text,) in rows]


def field_names(db: Db, view: View) -> list[str]:
    """Hops from name to name in the index, rather than reading every document's fields."""
    names, name = set(BUILT_IN_FIELDS), ""
    while name := db.execute("SELECT min(name) FROM fields WHERE name > ?", (name,)).fetchone()[0]:
        if _has_field(db, view, name):
            names.add(name)
    return sorted(names)


def on_known_fields(db: Db, view: View, conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """A name that no field has as it is written stands for the one that differs only in case."""
    unknown = [condition.field for condition in conditions if not _has_field(db, view, condition.field)]
    known = {name.casefold(): name for name in field_names(db, view)} if unknown else {}
    if missing := [name for name in unknown if name.casefold() not in known]:
        raise InvalidInputError(f"Unknown field {choices(missing)}. Valid ones: {choices(field_names(db, view))}.")
    return tuple(replace(c, field=known[c.field.casefold()]) if c.field in unknown else c for c in conditions)


def find_document(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None] | None:
    """The document with this passage id, id, URL or path; and the passage, if it was one that was named."""
    visible = in_view(only_sources(db, view, [source] if source else []))
    relative = name.removeprefix("./")
    spellings = [normalize(form, prefix + relative) for form in ("NFC", "NFD") for prefix in ("", *view.prefixes)]
    for naming in (
        Sql("d.id = (SELECT document FROM passages WHERE public_id = ?)", (name,)),
        Sql("d.key = ?", (name,)),
        Sql("d.key IN (SELECT value FROM json_each(?))", (as_json(spellings),)),
        Sql("d.url IN (?, ?)", (name, _file_url(name))),
    ):
        wanted = all_of([visible, naming])
        documents = db.execute(
            "SELECT d.*, s.name AS source_name FROM documents AS d JOIN sources AS s ON s.id = d.source"
            f" WHERE {wanted.text}",
            wanted.parameters,
        ).fetchall()
        documents = [found for found in documents if found["source"] in view.indexed.sources] or documents
        if len(documents) > 1:
            listed = choices(f"{document['key']} in {document['source_name']}" for document in documents)
            raise InvalidInputError(f"{name!r} fits several documents: {listed}. Give the id and its source.")
        if documents:
            named = "SELECT * FROM passages WHERE public_id = ? AND document = ?"
            return documents[0], db.execute(named, (name, documents[0]["id"])).fetchone()
    return None


def require_document(db: Db, view: View, name: str, source: str | None) -> tuple[Row, Row | None]:
    if found := find_document(db, view, name, source):
        return found
    raise NotFoundError(
        f"No passage or document has the id {name!r}. Copy it from a hit; if the text changed, search again."
    )


def passage_rows(db: Db, passages: Sequence[int]) -> dict[int, Row]:
    rows = db.execute(
        "SELECT p.*, d.key, d.url, d.modified, d.format, s.name AS source_name FROM passages AS p"
        " JOIN documents AS d ON d.id = p.document JOIN sources AS s ON s.id = p.source"
        " WHERE p.id IN (SELECT value FROM json_each(?))",
        (as_json(passages),),
    )
    return {row["id"]: row for row in rows}


def url_of(row: Row) -> str:
    """Some hosts cite only hits that have a URL, so a document without one gets a name in that form."""
    return str(row["url"] or f"whyrank:{quote(row['source_name'])}/{quote(row['key'])}")


def location_of(passage: Row) -> str:
    return location(passage["first_line"], passage["last_line"], passage["format"])


def _file_url(name: str) -> str:
    try:
        return resolve_path(name).as_uri()
    except ValueError:  # No file can have such a name here.
        return name


def _has_field(db: Db, view: View, name: str) -> bool:
    if name in BUILT_IN_FIELDS:
        return True
    visible = in_view(view)
    found = db.execute(
        f"SELECT 1 FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document WHERE f.name = ? AND {visible.text}",
        (name, *visible.parameters),
    )
    return found.fetchone() is not None
