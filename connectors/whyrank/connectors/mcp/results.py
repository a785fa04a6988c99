"""Finding the results in a tool's reply, whose shape each server chooses for itself."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from whyrank.fields import as_text
from whyrank.filters import Value
from whyrank.protocol import Document, SourceError

LONGEST_TEXT = 20_000
DEEPEST = 3
NOTHING_FOUND = re.compile(r"No (?:\w+ ){0,2}(?:results|matches|found)\b.{0,200}", re.IGNORECASE)
LISTS = ("results", "result", "hits", "items", "matches", "documents", "data")
IDS = ("document", "id", "uri", "url", "path", "key", "name")
TITLES = ("title", "subject", "name")
TEXTS = ("text", "content", "snippet", "excerpt", "body", "description", "summary")
URLS = ("url", "html_url", "permalink", "link", "uri")
DATES = ("modified", "updated_at", "updated", "timestamp")
OF_THIS_SEARCH = frozenset({"score", "ranks", "rank", "distance", "location", "also_in", "more_copies"})


def documents_in(result: Any, id_key: str | None, title_key: str | None, text_keys: Sequence[str]) -> list[Document]:
    """From its structured content, else from its blocks: JSON, resources, or text, a result each."""
    items = _items(result.structured_content, DEEPEST)
    if items is None:
        items = [item for block in result.content for item in _block_items(block)]
    if (
        len(items) == 1
        and isinstance(items[0], dict)
        and items[0].keys() <= {"error", "ok", "status"}
        and items[0].get("error")
    ):
        raise SourceError(f"Its tool failed: {as_text(items[0]['error'])}")
    if len(items) == 1 and isinstance(items[0], str) and NOTHING_FOUND.fullmatch(items[0]):
        return []
    objects = (item if isinstance(item, dict) else {"text": as_text(item)} for item in items)
    documents = (
        _document(item, [id_key] if id_key else IDS, [title_key] if title_key else TITLES, text_keys)
        for item in objects
    )
    return [document for document in documents if document.text.strip()]


def _block_items(block: Any) -> list[Any]:
    if block.type == "resource":
        return [{"uri": str(block.resource.uri), "text": getattr(block.resource, "text", "")}]
    if block.type == "resource_link":
        return [{"uri": str(block.uri), "title": block.title or block.name, "text": block.description}]
    if block.type != "text":
        return []
    try:
        value = json.loads(block.text)
    except ValueError, RecursionError:
        return [block.text]
    return [value] if (items := _items(value, DEEPEST)) is None else items


def _items(value: Any, depth: int) -> list[Any] | None:
    """The list of results, or None if this is not one and holds none."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or not depth or any(isinstance(value.get(key), str) for key in (*TEXTS, *TITLES)):
        return None
    for key in LISTS:
        if (found := _items(value.get(key), depth - 1)) is not None:
            return found
    lists = [inner for inner in value.values() if isinstance(inner, list)]
    return next((inner for inner in lists if inner and isinstance(inner[0], dict)), lists[0] if lists else None)


def _document(item: dict[str, Any], ids: Sequence[str], titles: Sequence[str], text_keys: Sequence[str]) -> Document:
    def first(keys: Sequence[str]) -> tuple[str, str]:
        return next(((key, text) for key in keys if (text := as_text(item.get(key)).strip())), ("", ""))

    (_, id_), (title_key, title), (url_key, url), (date_key, date) = map(first, (ids, titles, URLS, DATES))
    text_keys = text_keys or [first(TEXTS)[0]]
    others = {
        k: v for k, v in item.items() if k not in {*text_keys, title_key, url_key, date_key, "id", *OF_THIS_SEARCH}
    }
    text = "\n\n".join(filter(None, (as_text(item.get(key)) for key in text_keys)))
    text = (text or "\n".join(f"{name}: {as_text(value)}" for name, value in others.items()) or title)[:LONGEST_TEXT]
    id_ = id_ or hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    own_url = url if url and not url.startswith("whyrank:") else None
    return Document(id_[:2000], text, title or None, own_url, Value.of(date).instant, others)
