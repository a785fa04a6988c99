"""E-mail, with its attachments."""

import base64
import email.policy
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.utils import parsedate_to_datetime
from typing import Any

from whyrank.extraction.extracted import Content, Extracted
from whyrank.extraction.markup import html_as_markdown
from whyrank.fields import as_fields
from whyrank.filetypes import type_of
from whyrank.left_out import reason_by_file_name
from whyrank.text import clean, decode, single_line

PEOPLE = ("From", "To", "Cc")
ADDRESS = re.compile(r"[\w.+'=-]{1,64}@[\w-]+(?:\.[\w-]+)*")
WORD = re.compile(r"[^\W_]+")
ECHO_SHARE = 0.8


def read_mail(content: Content, read: Callable[[Content], Extracted]) -> Extracted:
    message = _parsed(content.data)
    if not any(name in message for name in (*PEOPLE, "Subject", "Content-Type")):
        raise ValueError("It has no headers.")
    fields: dict[str, Any] = {name.lower(): ADDRESS.findall(message[name] or "") for name in PEOPLE}
    with suppress(ValueError, OverflowError):
        fields["date"] = parsedate_to_datetime(message["Date"] or "")
    text = "\n\n".join(filter(None, _Reader(content, read).message(message))) + "\n"
    return Extracted(text, title=str(message["Subject"] or ""), fields=as_fields(fields))


def _parsed(data: bytes) -> Any:
    """People's headers stay text, since the strict parser fails on addresses as mail programs write them."""
    headers: Any = HeaderRegistry()
    for name in (*PEOPLE, "Date"):
        headers.map_to_type(name, UnstructuredHeader)
    policy = email.policy.default.clone(header_factory=headers)
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy)


@dataclass(frozen=True)
class _Reader:
    content: Content
    read: Callable[[Content], Extracted]

    def message(self, message: Any) -> Iterator[str]:
        yield "\n".join(f"{name}: {message[name]}" for name in (*PEOPLE, "Date") if message[name])
        yield from self._blocks(message)

    def _blocks(self, part: Any) -> Iterator[str]:
        if part.get_content_type() == "message/rfc822" and part.is_multipart():
            inner = part.get_payload(0)
            if not inner.keys() and str(part["Content-Transfer-Encoding"]).lower() == "base64":
                inner = _parsed(base64.b64decode(inner.get_payload()))
            yield f"## {single_line(str(inner['Subject'] or 'Forwarded message'))}"
            yield from self.message(inner)
        elif part.get_content_type() == "multipart/alternative" and part.is_multipart():
            yield from _without_echoes(["\n\n".join(self._blocks(inner)) for inner in part.get_payload()])
        elif part.is_multipart():
            yield from (block for inner in part.get_payload() for block in self._blocks(inner))
        elif name := single_line(part.get_filename() or ""):
            yield from self._attachment(part, name)
        elif part.get_content_maintype() in ("text", "multipart"):
            text = clean(decode(part.get_payload(decode=True), part.get_content_charset()) or "")
            yield (html_as_markdown(text) if part.get_content_subtype() == "html" else text).strip()

    def _attachment(self, part: Any, name: str) -> Iterator[str]:
        if part.get_content_maintype() != "image" or part.is_attachment():  # Not a signature's logo.
            yield f"## {name}"
        if not reason_by_file_name(name):
            data, encoding = part.get_payload(decode=True), part.get_content_charset()
            try:
                yield self.read(replace(self.content, data=data, type=type_of(name), encoding=encoding)).text.strip()
            except Exception:  # The mail is worth finding without it.
                yield "(This attachment could not be read.)"


def _without_echoes(alternatives: list[str]) -> Iterator[str]:
    """Any may be a mere pointer to another, so the one that says most is read, and what the others add."""
    longest, *others = sorted(alternatives, key=len, reverse=True) or [""]
    yield longest
    said = set(WORD.findall(longest.lower()))
    for paragraph in (paragraph for other in others for paragraph in other.split("\n\n")):
        words = set(WORD.findall(paragraph.lower()))
        if len(words & said) < ECHO_SHARE * len(words):
            yield paragraph
