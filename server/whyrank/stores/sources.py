"""The catalog's sources, and the paths that ingest added."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from whyrank.records import Source
from whyrank.stores.catalog import Db, as_json, bump


def all_sources(db: Db, only: Iterable[int] | None = None) -> dict[int, Source]:
    wanted = "" if only is None else f"WHERE id IN ({', '.join(map(str, only))})"
    rows = db.execute(f"SELECT {', '.join(Source.__slots__)} FROM sources {wanted} ORDER BY id")
    return {row["id"]: Source(*row) for row in rows}


def stored_cursor(db: Db, source: int) -> Any:
    rows = db.execute("SELECT cursor FROM sources WHERE id = ?", (source,)).fetchall()
    return json.loads(rows[0][0]) if rows and rows[0][0] else None


def store_cursor(db: Db, source: int, cursor: Any) -> None:
    db.execute("UPDATE sources SET cursor = ? WHERE id = ?", (json.dumps(cursor), source))


def start_over(db: Db, source: int, fingerprint: str) -> None:
    """Have every document read again. They stay searchable meanwhile, and the same text keeps its vectors."""
    for table in ("documents", "skipped"):
        db.execute(f"UPDATE {table} SET version = '' WHERE source = ?", (source,))
    change_source(db, source, cursor=None, fingerprint=fingerprint)


def add_source(db: Db, name: str, type: str, origin: str, location: str, writer: str = "") -> int:
    bump(db, "source")
    row = db.execute(
        "INSERT INTO sources (name, type, origin, location, writer) VALUES (?, ?, ?, ?, ?) RETURNING id",
        (name, type, origin, location, writer),
    ).fetchone()
    return int(row[0])


def change_source(db: Db, source: int, **columns: str | float | None) -> None:
    db.execute(
        f"UPDATE sources SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", (*columns.values(), source)
    )
    bump(db, "source")


def parse_readers(stored: str) -> tuple[str, ...] | None:
    """An audience's."""
    return None if (readers := json.loads(stored)) is None else tuple(readers)


def own_readers(db: Db, source: int) -> dict[str, tuple[str, ...] | None]:
    """By id, of each document that the source is known to have."""
    lists = db.execute("SELECT id, readers FROM audiences WHERE source = ?", (source,))
    audiences = {id_: parse_readers(text) for id_, text in lists}
    rows = db.execute("SELECT key, audience FROM documents WHERE +source = ? AND NOT withheld", (source,))
    return {key: audiences[audience] for key, audience in rows}


def added_paths(db: Db) -> dict[Path, tuple[str, ...]]:
    """Each with the globs that it excludes."""
    return {Path(path): tuple(json.loads(globs)) for path, globs in db.execute("SELECT path, exclude FROM added_paths")}


def add_path(db: Db, path: Path, exclude: tuple[str, ...]) -> None:
    db.execute("INSERT OR REPLACE INTO added_paths VALUES (?, ?)", (str(path), as_json(exclude)))
    bump(db, "source")


def remove_path(db: Db, path: Path) -> None:
    db.execute("DELETE FROM added_paths WHERE path = ?", (str(path),))
    bump(db, "source")


def added_urls(db: Db, source: int) -> dict[str, bool]:
    """Each with whether the user chose it. One that an interrupted ingest stored counts as an agent's."""
    rows = db.execute(
        "SELECT key, 0 FROM documents WHERE source = :source UNION ALL SELECT url, is_users FROM added_urls"
        " WHERE source = :source AND url NOT IN (SELECT key FROM forgotten WHERE source = :source)",
        {"source": source},
    )
    return {url: bool(is_users) for url, is_users in rows}


def remember_urls(db: Db, source: int, urls: Mapping[str, bool]) -> None:
    """Only those that gave a document, so that a typo is not tried for ever."""
    db.executemany(
        "INSERT INTO added_urls SELECT source, key, ? FROM documents WHERE source = ? AND key = ?"
        " ON CONFLICT DO UPDATE SET is_users = max(is_users, excluded.is_users)",
        [(is_users, source, url) for url, is_users in urls.items()],
    )
