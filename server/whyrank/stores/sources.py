"""The catalog's sources, and the paths that ingest added."""

import json
from pathlib import Path

from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json, bump


def all_sources(db: Db) -> dict[int, Source]:
    rows = db.execute(
        "SELECT id, name, type, origin, location, readers, last_sync, last_full_sync, error FROM sources ORDER BY id"
    )
    return {row["id"]: Source(**{**row, "readers": tuple(json.loads(row["readers"]))}) for row in rows}


def add_source(db: Db, name: str, type: str, origin: str, location: str) -> int:
    bump(db, "source")
    row = db.execute(
        "INSERT INTO sources (name, type, origin, location) VALUES (?, ?, ?, ?) RETURNING id",
        (name, type, origin, location),
    ).fetchone()
    return int(row[0])


def change_source(db: Db, source: int, **columns: str | float | None) -> None:
    db.execute(
        f"UPDATE sources SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", (*columns.values(), source)
    )
    bump(db, "source")


def set_readers(db: Db, source: int, readers: tuple[str, ...]) -> None:
    change_source(db, source, readers=as_json(readers))
    bump(db, "document")


def added_paths(db: Db) -> dict[Path, tuple[str, ...]]:
    """Each with the globs that it excludes."""
    return {Path(path): tuple(json.loads(globs)) for path, globs in db.execute("SELECT path, exclude FROM added_paths")}


def add_path(db: Db, path: Path, exclude: tuple[str, ...]) -> None:
    db.execute("INSERT OR REPLACE INTO added_paths VALUES (?, ?)", (str(path), as_json(exclude)))
    bump(db, "source")


def remove_path(db: Db, path: Path) -> None:
    db.execute("DELETE FROM added_paths WHERE path = ?", (str(path),))
    bump(db, "source")
