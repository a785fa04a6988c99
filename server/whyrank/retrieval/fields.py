"""The fields that a view's documents have, and their values."""

from collections.abc import Sequence
from dataclasses import replace

from whyrank.access import View
from whyrank.errors import InvalidInputError, choices
from whyrank.filters import BUILT_IN_FIELDS, Condition, Kind, Value, parse_condition
from whyrank.retrieval.lookup import visible_sources
from whyrank.stores.catalog import Db, as_json
from whyrank.stores.selection import all_of, in_view, meeting

EXAMPLES: dict[Kind, str] = {"instant": "a date such as 2026-10-01", "number": "a number such as 1234.5"}
LONGEST_EXAMPLE = 40


def common_values(db: Db, view: View, field: str, count: int) -> list[str]:
    visible = in_view(view)
    rows = db.execute(
        "SELECT f.text FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document"
        f" WHERE f.name = ? AND {visible.text} GROUP BY f.text ORDER BY count(*) DESC, f.text LIMIT ?",
        (field, *visible.parameters, count),
    )
    return [text for (text,) in rows]


def field_names(db: Db, view: View) -> list[str]:
    if not view.caller.is_owner:  # Hopping would read through the hidden documents.
        visible = in_view(view)
        origin = "documents AS d CROSS JOIN fields AS f ON f.document = d.id"
        rows = db.execute(f"SELECT DISTINCT f.name FROM {origin} WHERE {visible.text}", visible.parameters)
        return sorted({*BUILT_IN_FIELDS, *(name for (name,) in rows)})
    # From name to name in the index, rather than through every document's fields.
    names, name = set(BUILT_IN_FIELDS), ""
    while name := db.execute("SELECT min(name) FROM fields WHERE name > ?", (name,)).fetchone()[0]:
        if _has_field(db, view, name):
            names.add(name)
    return sorted(names)


def on_known_fields(db: Db, view: View, where: Sequence[str], notes: Sequence[str] = ()) -> tuple[Condition, ...]:
    """A name that no field has as it is written stands for the one that differs only in case.

    `notes` say what is not read yet, which may be why a field is unknown.
    """
    if not where:
        return ()
    written = [parse_condition(text).field for text in where]
    trusted = view.within(part for part in view.scope if part.source not in view.foreign)
    meant = dict.fromkeys(written, "")
    for each in (trusted, view) if view.foreign else (view,):
        meant |= {name: name for name, field in meant.items() if not field and _has_field(db, each, name)}
        known = {} if all(meant.values()) else {name.casefold(): name for name in field_names(db, each)}
        meant = {name: field or known.get(name.casefold(), "") for name, field in meant.items()}
    if missing := [name for name, field in meant.items() if not field]:
        problem = f"Unknown field {choices(missing)}. Valid ones: {choices(field_names(db, view))}."
        raise InvalidInputError(" ".join([problem, *notes]))
    return tuple(parse_condition(text, meant[name]) for text, name in zip(where, written, strict=True))


def comparison_notes(db: Db, view: View, name: str, kind: Kind) -> list[str]:
    """For a filter whose value is of this `kind`. Raises if all the field's values are of one other kind."""
    for held, example in EXAMPLES.items():
        if held != kind and (value := _a_value(db, view, name, f"f.{held} IS NOT NULL")):
            if not _a_value(db, view, name, f"f.{held} IS NULL"):
                raise InvalidInputError(f"The filter on {name} needs {example}, since it holds the like of {value!r}.")
            if kind == "text":
                return [f"The filter compares {name} as text. For values such as {value!r}, give {example}."]
    if kind != "text" and (value := _a_value(db, view, name, f"f.{kind} IS NULL")):
        return [f"The filter cannot compare values of {name} such as {value!r}. Each must be {EXAMPLES[kind]}."]
    return []


def field_holding(db: Db, view: View, texts: Sequence[str]) -> tuple[str, str] | None:
    """A field, other than the built-in ones, of which one of the texts is a whole value; and that value."""
    visible = in_view(view)
    found = db.execute(
        "WITH RECURSIVE names(name) AS (SELECT min(name) FROM fields UNION ALL"
        " SELECT (SELECT min(name) FROM fields WHERE name > names.name) FROM names WHERE name IS NOT NULL)"
        " SELECT f.name, f.text FROM names CROSS JOIN fields AS f USING (name) CROSS JOIN documents AS d"
        " WHERE d.id = f.document AND names.name NOT IN (SELECT value FROM json_each(?))"
        f" AND f.text IN (SELECT value FROM json_each(?)) AND {visible.text} LIMIT 1",
        (as_json(BUILT_IN_FIELDS), as_json(Value.of(text).text for text in texts), *visible.parameters),
    ).fetchone()
    return (found[0], found[1]) if found else None


def path_meant(db: Db, view: View, condition: Condition) -> str | None:
    """For a path that selects nothing since it is absolute, starts too far down, or names a folder."""

    def selects(each: Condition) -> bool:
        wanted = all_of([in_view(view), meeting([each], view.prefixes)])
        return bool(db.execute(f"SELECT 1 FROM documents AS d WHERE {wanted.text}", wanted.parameters).fetchone())

    if selects(replace(condition, operator="~" if condition.is_glob else "=")):
        return None
    path = condition.value.text.removeprefix("./")
    for source in visible_sources(db, view):
        if source.is_folder and path.startswith(root := Value.of(source.path.as_posix()).text + "/"):
            path = path.removeprefix(root)
            break
    path = path.strip("/")
    forms = (path, f"**/{path}") if "*" in path else (f"**/{path}", f"{path}/**", f"**/{path}/**")
    return next((form for form in forms if selects(Condition("path", "~", Value.of(form)))), None)


def exclusion_notes(db: Db, view: View, condition: Condition) -> list[str]:
    meant = path_meant(db, view, condition)
    return (
        [f"The filter leaves out nothing. A path counts from its source's root, so try path!~{meant}"] if meant else []
    )


def _a_value(db: Db, view: View, name: str, test: str) -> str | None:
    visible = in_view(view)
    found = db.execute(
        "SELECT f.text FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document"
        f" WHERE f.name = ? AND {test} AND f.text != '' AND {visible.text} LIMIT 1",
        (name, *visible.parameters),
    ).fetchone()
    return found[0][:LONGEST_EXAMPLE] if found else None


def _has_field(db: Db, view: View, name: str) -> bool:
    if name in BUILT_IN_FIELDS:
        return True
    visible = in_view(view)
    found = db.execute(
        f"SELECT 1 FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document WHERE f.name = ? AND {visible.text}",
        (name, *visible.parameters),
    )
    return found.fetchone() is not None
