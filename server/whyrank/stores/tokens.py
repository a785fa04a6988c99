"""The tokens that let callers in over HTTP."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable
from sqlite3 import Row

from whyrank.access import Caller
from whyrank.arguments import TokenArguments, parse
from whyrank.errors import InvalidInputError, NotFoundError, choices
from whyrank.filters import format_instant
from whyrank.replies import TokenEntry
from whyrank.stores.catalog import Catalog, as_json

PREFIX = "whyrank_"
"""So that a scanner can tell one that was published by mistake."""


class Tokens:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def add(self, name: str, groups: str | Iterable[str] = (), *, write: bool = False) -> str:
        """Returns the token, which cannot be shown again."""
        given = parse(TokenArguments, {"name": name, "groups": groups if isinstance(groups, str) else list(groups)})
        token = PREFIX + secrets.token_hex(32)
        row = (given.name, _digest(token), as_json(dict.fromkeys(given.groups)), write, time.time())
        with self._catalog.write() as db:
            if not db.execute("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?, ?)", row).rowcount:
                raise InvalidInputError(f"There is a token named {name} already. Revoke it, or choose another name.")
        return token

    def listed(self) -> list[TokenEntry]:
        with self._catalog.read() as db:
            return [_entry(row) for row in db.execute("SELECT * FROM tokens ORDER BY name")]

    def revoke(self, name: str) -> TokenEntry:
        """Its documents stay, and belong to the next token of that name."""
        entries = {entry["name"]: entry for entry in self.listed()}
        if name not in entries:  # Not repeated, since it may be the token itself.
            raise NotFoundError(f"No token has that name. Valid ones: {choices(entries)}.")
        with self._catalog.write() as db:
            db.execute("DELETE FROM tokens WHERE name = ?", (name,))
        return entries[name]

    def caller_of(self, token: str) -> Caller | None:
        with self._catalog.lookups() as db:
            rows = db.execute("SELECT * FROM tokens WHERE digest = ?", (_digest(token),)).fetchall()
        return next((Caller(e["name"], tuple(e["groups"]), e["write"]) for e in map(_entry, rows)), None)


def _digest(token: str) -> bytes:
    """256 random bits need neither salt nor a slow hash."""
    return hashlib.sha256(token.encode()).digest()


def _entry(row: Row) -> TokenEntry:
    return TokenEntry(
        name=row["name"],
        groups=json.loads(row["groups"]),
        write=bool(row["may_write"]),
        created=format_instant(row["created"]),
    )
