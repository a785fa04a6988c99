"""All that can be worked out about a document before any lock is taken."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from whyrank.analysis.language import ENGLISH, language_of
from whyrank.chunking.passages import split
from whyrank.records import Document, Passage, Skipped, Source
from whyrank.text import clean


@dataclass(frozen=True, slots=True)
class Prepared:
    document: Document
    digest: bytes
    title: str
    language: str
    passages: dict[str, Passage]
    """By public id."""
    writer: str


def cleaned(document: Document) -> Document:
    return replace(document, text=clean(document.text), title=clean(document.title or "").strip() or None)


def digest_of(document: Document) -> bytes:
    """Of all that the source said except the time, so that touching a file changes nothing."""
    said = [document.text, document.title, document.url, document.metadata, document.readers, document.format]
    return _digest(said, 16)


def prepare(source: Source, document: Document, passage_tokens: int) -> Prepared | Skipped:
    """The document must be `cleaned`."""
    if not document.text.strip() and not document.title:
        return Skipped(document.id, "no text", version=document.version)
    title, passages = split(document, passage_tokens)
    # A file goes by its own address, so that its ids hold when a folder around it becomes its source.
    identity = (document.url,) if source.origin == "path" else (source.location, source.full_name, document.id)
    occurrences: Counter[str] = Counter()
    named = {}
    for passage in passages:
        text = passage.text.strip()
        occurrences[text] += 1
        digest = _digest([*identity, text, occurrences[text]], 8)
        named[base64.b32encode(digest).decode().rstrip("=").lower()] = passage
    language = ENGLISH if document.format == "code" else language_of(f"{document.title or ''}\n{document.text}")
    return Prepared(document, digest_of(document), title, language, named, source.writer)


def text_to_embed(context: str, text: str) -> str:
    """The file's name is left out, so that moving or copying a file embeds nothing."""
    return f"{context}\n\n{text.strip()}".strip()


def vector_digest(passage: Passage, writer: str) -> bytes:
    """A writer shares vectors with nobody, since one that is ready at once would betray a hidden copy of the text."""
    text, key = text_to_embed(passage.context, passage.text), _digest([writer], 16) if writer else b""
    return hashlib.blake2b(text.encode(), digest_size=16, key=key).digest()


def _digest(values: Sequence[object], size: int) -> bytes:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=size).digest()
