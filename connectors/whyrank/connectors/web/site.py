"""A configured site: single pages, a sitemap, or a crawl that stays under its start."""

import base64
import gzip
import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from whyrank.arguments import Duration, Name, as_list
from whyrank.background import side_by_side
from whyrank.connectors.http import HeaderText
from whyrank.connectors.paths import PathSettings
from whyrank.connectors.web.addresses import normal, on_site, parsed, site_of
from whyrank.connectors.web.pages import MOST_REDIRECTS, Pages
from whyrank.connectors.web.reading import Page
from whyrank.filetypes import type_of
from whyrank.left_out import REASONS_BY_TYPE
from whyrank.protocol import Connector, Context, Deleted, Found, Skipped, SourceError
from whyrank.replies import counted
from whyrank.secrecy import credentials_in_query

LARGEST_SITEMAP_MB = 50
MOST_SITEMAPS = 1000
NOT_PAGES = {*REASONS_BY_TYPE, "css", "js", "inv"}


def _is_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")) or not urlsplit(url).hostname:
        raise ValueError("It must start with http:// or https:// and name a host")
    if credentials_in_query(url):
        raise ValueError("Its query holds a secret, which would be stored with each page. Send that in headers")
    return url


Url = Annotated[Name, AfterValidator(_is_url)]


class WebSettings(PathSettings):
    url: Annotated[list[Url], BeforeValidator(as_list)] = Field([])
    sitemap: Url | None = None
    depth: int = Field(0, ge=0, le=100)
    max_pages: int = Field(1000, ge=1, le=1_000_000)
    headers: dict[HeaderText, HeaderText] = Field({})
    min_age: Duration = "5m"

    @model_validator(mode="after")
    def _has_a_start(self) -> Self:
        if not self.url and not self.sitemap:
            raise ValueError("Give the key url or sitemap")
        if any(re.search(r"sitemap[^/]*\.xml(?:\.gz)?$", url) for url in self.url):
            raise ValueError("The key url names a sitemap. Give that as sitemap")
        return self

    @property
    def given(self) -> list[str]:
        return [*self.url, *filter(None, [self.sitemap])]

    def address(self) -> Any:
        return (urlsplit(self.given[0]).hostname or "").removeprefix("www.")


class WebConnector(Connector):
    Settings = WebSettings
    reads_at_once = 4
    ids_are_paths = False
    settings: WebSettings

    def __init__(self, settings: WebSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._pages, self._globs = Pages(context, self._headers_for), settings.globs()
        self._given = {_normal(url): url for url in settings.given}
        self._sites = set(map(site_of, self._given))

    def listing(self) -> Iterator[Found]:
        self._pages.forget_robots()
        starts = [self._start(_normal(url)) for url in self.settings.url]
        folders = [_folder(url) for url, _ in starts] + [_folder(_normal(url)) for url in self.settings.url]
        folders += [site_of(_normal(self.settings.sitemap)) + "/"] if self.settings.sitemap else []
        fetched, level = dict(starts), list(dict.fromkeys([url for url, _ in starts] + self._sitemap()))
        met, left, has_gaps = set(level), self.settings.max_pages, False

        def new(links: list[str]) -> list[str]:
            found = [link for link in links if link not in met and on_site(link).startswith(tuple(folders))]
            met.update(found)
            return found

        for depth in range(self.settings.depth + 1):
            wave, level = level, []
            while wave:
                wave, beyond, redirects = wave[:left], wave[left:], list[str]()
                left -= len(wave)
                for page in side_by_side(
                    lambda url: fetched.pop(url, None) or self._fetch(url), wave, self.reads_at_once
                ):
                    yield self._said(page)
                    has_gaps |= bool(self.settings.depth) and isinstance(page.found, Skipped) and page.found.failed
                    if page.redirect and self._is_wanted(page.redirect):
                        redirects += new([page.redirect])
                    level += new(page.links) if depth < self.settings.depth else []
                if beyond:  # What a partial listing did not reach must not pass for deleted.
                    reason = f"beyond max_pages = {self.settings.max_pages}"
                    yield from (
                        Skipped(url, reason, failed=True)
                        for url in [*beyond, *redirects, *level, *new(self._still_wanted())]
                    )
                    return
                wave = redirects
        if has_gaps:  # The links of a page that failed may be unknown, so those that it led to are asked directly.
            yield from self.read_many(new(self._still_wanted()))

    def _still_wanted(self) -> list[str]:
        return list(filter(self._is_wanted, self.context.indexed_ids()))

    def read(self, id: str) -> Found:
        return self._said(self._fetch(id)) if self._is_own(id) else Skipped(id, "on another site", failed=True)

    def check(self) -> str:
        pages = [self._start(_normal(url))[1].found for url in self.settings.url]
        for page in pages:
            if isinstance(page, Skipped | Deleted):
                raise SourceError(f"{page.id} is {page.reason if isinstance(page, Skipped) else 'not found'}.")
        return f"Its sitemap lists {counted(len(self._sitemap()), 'page')}." if self.settings.sitemap else "It answers."

    def close(self) -> None:
        self._pages.close()

    def _start(self, url: str) -> tuple[str, Page]:
        """Where it leads, and the page there. If that fails, so does the sync, since the rest hangs on it."""
        folder = _folder(url)
        for _ in range(MOST_REDIRECTS):
            page = self._fetch(url)
            if not page.redirect:
                break
            is_for_good = isinstance(page.found, Deleted)
            if not self._is_own(page.redirect) or not (is_for_good or on_site(page.redirect).startswith(folder)):
                target = page.redirect.partition("?")[0]
                raise SourceError(
                    f"{url} redirects to {target}. If that is the page, and no login, put it in the key url."
                )
            url = page.redirect
        is_all = len(self.settings.given) == 1 and not self.context.is_indexed(url)
        # A sign-in page in its place is often marked noindex. A site that bars us, though, means it.
        is_dead_end = not page.links and (is_all or bool(self.settings.depth and page.status))
        if isinstance(page.found, Skipped) and (page.found.failed or is_dead_end):
            raise SourceError(f"{url} is {page.found.reason}.")
        if isinstance(page.found, Deleted) and (self.settings.depth or page.redirect or is_all):
            raise SourceError(f"{url} is not found (HTTP {page.status}).")
        return url, page

    def _fetch(self, url: str) -> Page:
        page = self._pages.fetch(url, url, self._is_own, self._is_wanted if self.settings.depth else None)
        if page.status == 401:
            raise SourceError(f"{url} refuses the credentials (HTTP 401). They may have expired: check headers.")
        return page

    def _said(self, page: Page) -> Found:
        """A page that was never indexed is not deleted, but the owner may want to know why it is missing."""
        if (page.redirect or isinstance(page.found, Deleted)) and not self.context.is_indexed(page.found.id):
            return Skipped(page.found.id, "redirect" if page.redirect else "not found")
        return page.found

    def _sitemap(self) -> list[str]:
        from lxml import etree

        sitemaps, pages = [_normal(self.settings.sitemap)] if self.settings.sitemap else [], dict[str, None]()
        for url in sitemaps:
            reply = self._pages.following(url, self._is_own, LARGEST_SITEMAP_MB)
            if reply.status != 200 or reply.content is None or len(sitemaps) > MOST_SITEMAPS:
                cause = f"answers HTTP {reply.status}" if reply.status != 200 else "is too large"
                raise SourceError(f"The sitemap {url} {cause}.")
            content = reply.content
            if content.startswith(b"\x1f\x8b"):
                content = gzip.GzipFile(fileobj=BytesIO(content)).read(LARGEST_SITEMAP_MB * 10**6)
            try:
                root = etree.fromstring(content.lstrip(), etree.XMLParser(resolve_entities=False))
            except etree.XMLSyntaxError as error:
                raise SourceError(f"The sitemap {url} is not valid XML ({error}).") from error
            named = [link for loc in root.iterfind("{*}*/{*}loc") if (link := normal(loc.text or ""))]
            if not str(root.tag).endswith(("sitemapindex", "urlset")) or (named and not any(map(self._is_own, named))):
                raise SourceError(f"{url} is no sitemap, or lists only pages of other sites.")
            if str(root.tag).endswith("sitemapindex"):
                sitemaps += [link for link in dict.fromkeys(named) if self._is_own(link) and link not in sitemaps]
            else:
                pages |= dict.fromkeys(filter(self._is_wanted, named))
            if len(pages) > self.settings.max_pages:
                break
        return list(pages)

    def _is_own(self, url: str) -> bool:
        return site_of(url) in self._sites

    def _is_wanted(self, url: str) -> bool:
        path = unquote(urlsplit(url).path).lstrip("/")
        as_file = path + "index.html" if path.endswith("/") or not path else path
        is_page = type_of(path) not in NOT_PAGES and not credentials_in_query(url)
        return self._is_own(url) and is_page and not self._globs.leave_out(as_file)

    def _headers_for(self, url: str) -> Mapping[str, str]:
        """Credentials go only to the site that they were given for, and never with less protection."""
        for address, written in self._given.items():
            if site_of(address) == site_of(url) and (url.startswith("https") or not address.startswith("https")):
                user = parsed(written)
                basic = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
                return {**({"Authorization": f"Basic {basic}"} if user.userinfo else {}), **self.settings.headers}
        return {}


def _normal(url: str) -> str:
    if (address := normal(url)) is None:
        raise SourceError("The key url or sitemap is not a valid URL.")
    return address


def _folder(url: str) -> str:
    """What a crawl from here stays under. A last step without a dot is taken for a folder."""
    above, _, last = on_site(url).partition("?")[0].rpartition("/")
    return f"{above}/" if "." in last or not last else f"{above}/{last}/"
