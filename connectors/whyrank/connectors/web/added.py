"""The pages that ingest added by their URLs."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial

from whyrank.arguments import Duration
from whyrank.connectors.web.addresses import allows, is_public
from whyrank.connectors.web.pages import MOST_REDIRECTS, Pages
from whyrank.protocol import Connector, Context, Deleted, Found, Settings, Skipped, SourceError, unreadable


class AddedSettings(Settings):
    min_age: Duration = "5m"


class AddedPages(Connector):
    Settings = AddedSettings
    reads_at_once = 4
    ids_are_paths = False

    def __init__(self, settings: AddedSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._pages = Pages(context)
        self._is_the_users: Mapping[str, bool] = {}
        self._allowed_hosts: Sequence[str] = ()

    def of(self, urls: Mapping[str, bool], allowed_hosts: Sequence[str]) -> AddedPages:
        """`urls` come with whether the user chose them."""
        narrowed = copy(self)
        narrowed._is_the_users, narrowed._allowed_hosts = urls, allowed_hosts
        return narrowed

    def listing(self) -> Iterator[Found]:
        failed = None
        self._pages.forget_robots()
        for found in self.read_many(list(self._is_the_users)):
            if isinstance(found, Deleted | Skipped) and not self.context.is_indexed(found.id):
                found = Skipped(found.id, found.reason if isinstance(found, Skipped) else "not found", failed=True)
            elif isinstance(found, Skipped) and found.failed:
                failed = found
            yield found
        if failed:
            raise SourceError(f"{failed.id} is {failed.reason}.")

    def read(self, id: str) -> Found:
        url, may_reach = id, partial(self._may_reach, id)
        for _ in range(MOST_REDIRECTS):
            if not may_reach(url):
                host = url.split("/")[2]
                return Skipped(id, f"unreadable (it leads to {host}, which is not in allowed_hosts)", failed=True)
            try:
                page = self._pages.fetch(id, url, may_reach)
            except SourceError as error:  # One host that is down, or limits us, holds up no other.
                return unreadable(id, error)
            if not page.redirect:
                return page.found
            url = page.redirect
        return Skipped(id, "unreadable (too many redirects)", failed=True)

    def close(self) -> None:
        self._pages.close()

    def _may_reach(self, start: str, url: str) -> bool:
        """The user's page may lead anywhere, except from the internet to an inner address."""
        if allows(self._allowed_hosts, url):
            return True
        return self._is_the_users.get(start, False) and (url == start or not is_public(start) or is_public(url))
