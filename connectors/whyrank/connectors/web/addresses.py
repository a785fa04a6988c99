"""URLs, always as the HTTP client itself reads them, so that what is checked is what is reached."""

import ipaddress
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urljoin

from whyrank.errors import InvalidInputError
from whyrank.secrecy import credentials_in_query

LONGEST_URL = 2000


@lru_cache(maxsize=4096)
def parsed(url: str) -> Any:
    """None unless it is an http or https URL."""
    import httpx2

    try:
        found = httpx2.URL(url)
        return found if found.scheme in ("http", "https") and found.host and len(url) <= LONGEST_URL else None
    except httpx2.InvalidURL, ValueError:
        return None


def normal(url: str) -> str | None:
    """Without its fragment and its credentials."""
    if (found := parsed(url.strip().partition("#")[0])) is None:
        return None
    return f"{found.scheme}://{found.netloc.decode()}{found.raw_path.decode()}"


def joined(base: str, link: str) -> str | None:
    try:
        return normal(urljoin(base, link.strip()))
    except ValueError:
        return None


def page_address(url: str) -> str:
    if (address := normal(url)) is None:
        raise InvalidInputError("A URL must start with http:// or https:// and name a host. Give a file as a path.")
    if parsed(url.strip()).userinfo or credentials_in_query(address):
        raise InvalidInputError(
            "A URL holds a password or a token, which would be stored as its id. "
            "Make it a web source in the config, with the secret in `headers`."
        )
    return address


def allows(allowed_hosts: Sequence[str], url: str) -> bool:
    """A host without a port stands for the scheme's usual one."""
    netloc = parsed(url).netloc.decode()
    usual = f"{netloc}:{443 if url.startswith('https') else 80}" if parsed(url).port is None else netloc
    return any(
        name.endswith(host[1:]) if host.startswith("*.") else name == host
        for host in allowed_hosts
        for name in (netloc, usual)
    )


def on_site(url: str) -> str:
    """Its host, path and query. A site is the same with and without www, and over either scheme."""
    return url.partition("://")[2].removeprefix("www.")


def site_of(url: str) -> str:
    return on_site(url).partition("/")[0]


def is_public(url: str) -> bool:
    try:
        found = socket.getaddrinfo(parsed(url).raw_host.decode(), None)
    except OSError:
        return True  # Nothing inside goes by that name, though a proxy may know it.
    return all(ipaddress.ip_address(address[4][0]).is_global for address in found)
