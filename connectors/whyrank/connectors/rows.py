"""One document a row, for databases, exports and Airbyte's records alike."""

import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from pydantic import Field

from whyrank.arguments import Name, Names
from whyrank.errors import choices
from whyrank.fields import TOO_DEEP, as_text
from whyrank.filters import Value
from whyrank.protocol import Document, Settings, Skipped, SourceError

BETWEEN_READERS = re.compile(r"\s*,\s*")
SECRET_COLUMN = re.compile(
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])pwd?|secret|(?:api|secret|private|access|signing|encryption)[ _-]?key"
    r"|(?:access|refresh|auth|api|session|reset|bearer)[ _-]?token)(?:[ _-]?(?:hash|digest|salt|encrypted))?\d?\Z",
    re.IGNORECASE,
)


class RowSettings(Settings):
    id: Name | None = None
    title: Name | None = None
    text: Names = Field([])
    url_column: Name | None = None
    readers_column: Name | None = None

    @property
    def id_column(self) -> str:
        return self.id or "id"

    @property
    def readers_origin(self) -> str:
        return self.readers_column or ""

    def named_columns(self) -> dict[str, list[str]]:
        """By the key that names them."""
        single = {"id": self.id_column, "title": self.title, "url_column": self.url_column}
        single["readers_column"] = self.readers_column
        return {key: [column] for key, column in single.items() if column} | {"text": self.text}

    def check_columns(self, columns: Collection[str], keys: Mapping[str, list[str]] | None = None) -> None:
        for key, names in (self.named_columns() if keys is None else keys).items():
            if missing := [name for name in names if name not in columns]:
                raise SourceError(
                    f"The key {key} names {missing[0]!r}, which is no column. There are: {choices(columns)}."
                )

    def document(
        self, id_: str, row: Mapping[str, Any], version: str = "", modified: object = None
    ) -> Document | Skipped:
        try:
            return self._document(id_, row, version, modified)
        except RecursionError:
            return Skipped(id_, TOO_DEEP)

    def _document(self, id_: str, row: Mapping[str, Any], version: str, modified: object) -> Document:
        used = {self.title, self.url_column, self.readers_column, *self.text}
        others = _without_secrets({name: value for name, value in row.items() if name not in used})
        if self.text:
            values = (row.get(name) for name in self.text)
            pieces = (piece for value in values for piece in (value if isinstance(value, list) else [value]))
            text = "\n\n".join(filter(None, (as_text(piece).strip() for piece in pieces)))
        else:
            text = "\n".join(f"{name}: {said}" for name, value in others.items() if (said := as_text(value)))
        return Document(
            id_,
            text,
            title=as_text(row.get(self.title or "")) or None,
            url=as_text(row.get(self.url_column or "")) or None,
            modified=Value.of(as_text(modified)).instant if modified else None,
            metadata=others,
            # A record that lacks the key may be one whose readers were not exported, so it stays private.
            readers=readers_in(row.get(self.readers_column, "")) if self.readers_column else None,
            version=version,
        )


def _without_secrets(value: Any) -> Any:
    """`select *` brings them along. A flag such as `is_secret` is none."""
    if isinstance(value, dict):
        return {
            name: _without_secrets(inner)
            for name, inner in value.items()
            if not is_secret_column(name) or inner in (True, False, None)
        }
    return list(map(_without_secrets, value)) if isinstance(value, list) else value


@lru_cache(maxsize=1024)
def is_secret_column(name: object) -> bool:
    return bool(SECRET_COLUMN.search(str(name)))


def id_text(value: object) -> str:
    return bytes(value).hex() if isinstance(value, bytes | memoryview) else as_text(value)


def readers_in(value: object) -> tuple[str, ...] | None:
    if value is None:
        return None
    if isinstance(value, str):
        try:  # Databases without arrays hold them as JSON.
            value = json.loads(value) if value.startswith("[") else BETWEEN_READERS.split(value.strip().strip("{}"))
        except ValueError, RecursionError:
            return ()
    return tuple(reader for reader in value if reader and isinstance(reader, str)) if isinstance(value, list) else ()
