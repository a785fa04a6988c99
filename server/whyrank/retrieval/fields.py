"""The fields that a view's documents have, and their values."""

from collections.abc import Sequence

from whyrank.access import View
from whyrank.errors import InvalidInputError, choices
from whyrank.filters import BUILT_IN_FIELDS, Condition, parse_condition
from whyrank.stores.catalog import Db
from whyrank.stores.selection import in_view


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


def incomparable_note(db: Db, view: View, name: str, kind: str) -> list[str]:
    """Empty if every value of the field reads as this `kind`, `instant` or `number`."""
    visible = in_view(view)
    found = db.execute(
        "SELECT f.text FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document"
        f" WHERE f.name = ? AND f.{kind} IS NULL AND f.text != '' AND {visible.text} LIMIT 1",
        (name, *visible.parameters),
    ).fetchone()
    if not found:
        return []
    wanted = "a date such as 2026-10-01" if kind == "instant" else "a number such as 1234.5"
    return [f"The filter cannot compare values of {name} such as {found[0][:40]!r}. Each must be {wanted}."]


def _has_field(db: Db, view: View, name: str) -> bool:
    if name in BUILT_IN_FIELDS:
        return True
    visible = in_view(view)
    found = db.execute(
        f"SELECT 1 FROM fields AS f CROSS JOIN documents AS d ON d.id = f.document WHERE f.name = ? AND {visible.text}",
        (name, *visible.parameters),
    )
    return found.fetchone() is not None
