"""What a page's reply holds: its type, its links, and whether it wants to be indexed."""

import hashlib
import json
import mimetypes
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from whyrank.connectors.http import AGENT, Reply
from whyrank.connectors.web.addresses import joined
from whyrank.filetypes import HTML_TYPES, TYPES_WITH_PICTURES, type_of
from whyrank.left_out import REASONS_BY_TYPE
from whyrank.protocol import File, Found, Skipped
from whyrank.text import decode

VAGUE_MEDIA = frozenset({"", "text/plain", "application/octet-stream", "binary/octet-stream"})
MEDIA = {"text/html": "html", "application/xhtml+xml": "html", "text/markdown": "md", "application/json": "json"}
DIRECTIVE = re.compile(r"(?:([\w-]+)\s*:\s*)?([\w-]+)")
WITH_A_VALUE = ("max-", "unavailable_after")
"""How the directives start that a colon follows. Anything else before one names a crawler."""


@dataclass(frozen=True)
class Page:
    found: Found
    links: list[str] = field(default_factory=list)
    redirect: str | None = None
    status: int = 0


def read_page(id_: str, url: str, reply: Reply, content: bytes, is_link: Callable[[str], bool] | None) -> Page:
    type_, links = _type(url, reply), list[str]()
    directives = _directives(reply.headers.get_list("x-robots-tag"))
    if type_ in HTML_TYPES:
        from selectolax.lexbor import LexborHTMLParser

        html = LexborHTMLParser(decode(content, reply.encoding) or "")
        tags = html.css(f"meta[name=robots i], meta[name={AGENT} i]")
        directives |= _directives(tag.attributes.get("content") or "" for tag in tags)
        if is_link and "nofollow" not in directives:
            base = (tag := html.css_first("base[href]")) and joined(url, tag.attributes["href"] or "")
            written = {(a.attributes["href"] or "").partition("#")[0]: None for a in html.css("a[href]")}
            links = [*{link: None for href in written if (link := joined(base or url, href)) and is_link(link)}]
    modified = reply.time("last-modified")
    state = {"etag": reply.headers.get("etag"), "digest": hashlib.sha256(content).hexdigest()[:16], "links": links}
    if modified and modified != reply.time("date"):  # Else a change within that second would never show.
        state["modified"] = reply.headers["last-modified"]
    version = json.dumps(state, separators=(",", ":"))
    if reason := "marked noindex" if "noindex" in directives else REASONS_BY_TYPE.get(type_):
        return Page(Skipped(id_, reason, version=version), links)
    return Page(File(id_, content, url, modified, version=version, type=type_, encoding=reply.encoding), links)


def _directives(lines: Iterable[str]) -> set[str]:
    """Those for every crawler, and for us. A crawler's name holds to the end of its line."""
    found = set()
    for line in lines:
        agent = AGENT
        for name, word in DIRECTIVE.findall(line.lower()):
            if name.startswith(WITH_A_VALUE) or name.isdigit():  # Or a time of day.
                continue
            if (agent := name or agent) in (AGENT, "robots"):
                found |= {"noindex", "nofollow"} if word == "none" else {word}
    return found


def _type(url: str, reply: Reply) -> str:
    media, named = reply.headers.get("content-type", "").partition(";")[0].strip().lower(), type_of(urlsplit(url).path)
    if media in MEDIA:
        return MEDIA[media]
    if media in VAGUE_MEDIA or named in TYPES_WITH_PICTURES:
        return named or ("txt" if media else "html")
    return (mimetypes.guess_extension(media) or "").removeprefix(".") or named or "txt"
