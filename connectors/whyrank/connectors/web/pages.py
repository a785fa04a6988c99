"""Fetching one page: only if robots.txt lets us, and only if it has changed."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from whyrank.connectors.http import AGENT, Http, Reply, UnreachableError
from whyrank.connectors.web.addresses import joined
from whyrank.connectors.web.reading import Page, read_page
from whyrank.filetypes import largest_mb, type_of
from whyrank.protocol import Context, Deleted, Entry, Skipped, SourceError, unreadable

MOST_REDIRECTS = 10
ROBOTS_SECONDS = 3600
LONGEST_CRAWL_DELAY = 60


@dataclass
class _Site:
    robots: Any = None
    read_at: float = 0.0
    free_at: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Pages:
    """A page's version holds its validators and its links, so that a crawl can go on past one that has not changed."""

    def __init__(self, context: Context, headers_for: Callable[[str], Mapping[str, str]] = lambda url: {}) -> None:
        self._context, self._headers_for = context, headers_for
        self._http = Http(context.closing)
        self._sites: dict[str, _Site] = {}

    def fetch(
        self, id_: str, url: str, may_reach: Callable[[str], bool], is_link: Callable[[str], bool] | None = None
    ) -> Page:
        """`may_reach` is for where robots.txt redirects to. The page's own redirect is returned, not followed."""
        version = self._context.version_of(id_)
        known = json.loads(version or "{}")
        if not self._may_fetch(url, may_reach):
            return Page(Skipped(id_, "disallowed by robots.txt"))
        validators = {"If-None-Match": known.get("etag"), "If-Modified-Since": known.get("modified")}
        conditions = {name: value for name, value in validators.items() if value and value.isascii()}  # As httpx asks.
        most_mb = largest_mb(type_of(urlsplit(url).path) or "pdf")
        try:
            reply = self.get(url, conditions, most_mb)
        except UnreachableError as error:
            return Page(unreadable(id_, error), known.get("links", []))
        if reply.status == 304 and version:
            page = Page(Entry(id_, version), known["links"])
        elif reply.is_redirect and (target := joined(url, reply.headers["location"])):
            moved = Skipped(id_, f"redirects to {target.partition('?')[0]}", failed=True)
            page = (
                Page(Deleted(id_), [], target)
                if reply.status in (301, 308)
                else Page(moved, known.get("links", []), target)
            )
        elif reply.status in (404, 410):
            page = Page(Deleted(id_))
        elif reply.status != 200:
            page = Page(Skipped(id_, f"unreadable (HTTP {reply.status})", failed=True), known.get("links", []))
        elif reply.content is None:
            page = Page(Skipped(id_, f"larger than {most_mb} MB"))
        else:
            try:
                page = read_page(id_, url, reply, reply.content, is_link)
            except (LookupError, ValueError) as error:  # As from a charset that is none. One page never ends a crawl.
                page = Page(unreadable(id_, error), known.get("links", []))
        return replace(page, status=reply.status)

    def get(self, url: str, headers: Mapping[str, str], most_mb: int) -> Reply:
        return self._http.get(url, {**self._headers_for(url), **headers}, most_mb)

    def following(self, url: str, may_reach: Callable[[str], bool], most_mb: int) -> Reply:
        for _ in range(MOST_REDIRECTS):
            reply = self.get(url, {}, most_mb)
            if not (reply.is_redirect and (target := joined(url, reply.headers["location"])) and may_reach(target)):
                break
            url = target
        return reply

    def forget_robots(self) -> None:
        for site in self._sites.values():
            site.read_at = 0

    def close(self) -> None:
        self._http.close()

    def _may_fetch(self, url: str, may_reach: Callable[[str], bool]) -> bool:
        """Returns when the site's Crawl-delay has passed. As RFC 9309 says, a server error allows nothing."""
        from protego import Protego

        root = urljoin(url, "/")
        site = self._sites.setdefault(root, _Site())
        with site.lock:
            if time.time() - site.read_at > ROBOTS_SECONDS:
                reply = self.following(root + "robots.txt", may_reach, 1)
                if reply.status >= 500:
                    raise UnreachableError(f"{root}robots.txt answers HTTP {reply.status}.")
                rules = (reply.content or b"").decode("utf-8-sig", "replace") if reply.status == 200 else ""
                site.robots, site.read_at = Protego.parse(rules), time.time()
            if not site.robots.can_fetch(url, AGENT):
                return False
            if self._context.closing.wait(max(0, site.free_at - time.time())):
                raise SourceError("whyrank is closing.")
            site.free_at = time.time() + min(site.robots.crawl_delay(AGENT) or 0, LONGEST_CRAWL_DELAY)
        return True
