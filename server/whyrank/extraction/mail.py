"""E-mail, with its attachments."""

import email.policy
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from email.message import EmailMessage
from typing import Any

from whyrank.extraction.extracted import Content, Extracted
from whyrank.extraction.markup import html_as_markdown
from whyrank.fields import as_fields
from whyrank.filetypes import type_of
from whyrank.left_out import reason_by_file_name
from whyrank.text import clean, single_line

WORD = re.compile(r"[^\W_]+")
ECHO_SHARE = 0.8
PEOPLE = ("From", "To", "Cc")


def read_mail(content: Content, read: Callable[[Content], Extracted]) -> Extracted:
    message = email.message_from_bytes(content.data, policy=email.policy.default)
    if not any(name in message for name in (*PEOPLE, "Subject", "Content-Type")):
        raise ValueError("It has no headers.")
    fields: dict[str, Any] = {name.lower(): _addresses(message[name]) for name in PEOPLE}
    fields["date"] = getattr(message["Date"], "datetime", None)
    text = "\n\n".join(_blocks(message, content, read)) + "\n"
    return Extracted(text, title=str(message["Subject"] or ""), fields=as_fields(fields))


def _addresses(header: Any) -> list[str]:
    return [address.addr_spec for address in getattr(header, "addresses", ())]


def _blocks(message: Any, content: Content, read: Callable[[Content], Extracted]) -> Iterator[str]:
    yield "\n".join(f"{name}: {message[name]}" for name in (*PEOPLE, "Date") if message[name])
    plain, html = (_text(message.get_body((kind,))) for kind in ("plain", "html"))
    html = html_as_markdown(html).strip()
    # Either may be a mere pointer to the other, so the one that says more is read, and what the other adds.
    longer, shorter = sorted((clean(plain).strip(), html), key=len, reverse=True)
    yield longer
    said = set(WORD.findall(longer.lower()))
    for paragraph in shorter.split("\n\n"):
        words = set(WORD.findall(paragraph.lower()))
        if len(words & said) < ECHO_SHARE * len(words):
            yield paragraph
    for part in _attachments(message):
        name = single_line(part.get_filename() or "")
        if part.get_content_type() == "message/rfc822":
            yield f"## {single_line(str(part.get_content()['Subject'] or 'Forwarded message'))}"
            yield from _blocks(part.get_content(), content, read)
        elif name:
            yield f"## {name}"
            if not reason_by_file_name(name):
                yield _attached(replace(content, data=part.get_payload(decode=True), type=type_of(name)), read)
        elif part.get_content_type() == "text/plain":
            yield _text(part)


def _attachments(message: Any) -> Iterator[Any]:
    for part in message.iter_attachments():
        yield from _attachments(part) if part.get_content_maintype() == "multipart" else [part]


def _attached(content: Content, read: Callable[[Content], Extracted]) -> str:
    try:
        return read(content).text.strip()
    except Exception:  # The mail is worth finding without it.
        return "(This attachment could not be read.)"


def _text(part: EmailMessage | None) -> str:
    if part is None:
        return ""
    data: Any = part.get_payload(decode=True)
    return Content(data, "txt", part.get_content_charset()).text() if data else ""
