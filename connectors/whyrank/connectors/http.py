"""Requests that keep to a size and a time, never follow a redirect by themselves, and wait when told to."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import AfterValidator

from whyrank.filetypes import LARGEST_TEXT_MB
from whyrank.protocol import SourceError

AGENT = "whyrank"
SILENT_SECONDS, MOST_SECONDS = 30, 300
SHORT_WAIT, LONGEST_WAIT, USUAL_WAIT = 3, 86400, 60
TRIES = 3


def _sendable(text: str) -> str:
    """A token that was read from a file often ends in a line break."""
    if not ((text := text.strip()).isascii() and text.isprintable()):
        raise ValueError("A header must be one line of ASCII")
    return text


HeaderText = Annotated[str, AfterValidator(_sendable)]


class UnreachableError(SourceError):
    """No reply came."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Any
    content: bytes | None
    """None if it is over the limit."""
    encoding: str | None
    next_page: str | None

    @property
    def is_redirect(self) -> bool:
        return self.status in (301, 302, 303, 307, 308) and "location" in self.headers

    def time(self, header: str) -> float | None:
        return _instant(self.headers.get(header))


class Http:
    def __init__(self, closing: threading.Event) -> None:
        self._closing = closing
        self._not_before: dict[str, float] = {}

    def get(self, url: str, headers: Mapping[str, str], most_mb: int = LARGEST_TEXT_MB) -> Reply:
        """A short wait is sat out. For a longer one it raises, here and in every request until then."""
        host = url.split("/")[2]
        for tries_left in range(TRIES, -1, -1):
            wait = self._not_before.get(host, 0) - time.time()
            if wait > SHORT_WAIT or not tries_left or self._closing.wait(max(wait, 0)):
                break
            reply = self._get(url, host, headers, most_mb)
            if (asked := seconds_to_wait(reply.status, reply.headers)) is None:
                return reply
            self._not_before[host] = time.time() + asked
        raise SourceError(f"{host} limits the rate of requests, and asks to wait {max(wait, 1):.0f} s.", max(wait, 1))

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    @cached_property
    def _client(self) -> Any:
        from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy

        import httpx2

        class Sendable(DefaultCookiePolicy):
            """httpx would keep a cookie that it cannot encode, and fail every later request to that site."""

            def set_ok(self, cookie: Cookie, request: Any) -> bool:
                return f"{cookie.name}{cookie.value}".isascii() and super().set_ok(cookie, request)

        headers = {"User-Agent": f"{AGENT}/{version('whyrank')}"}
        return httpx2.Client(headers=headers, cookies=CookieJar(Sendable()), timeout=SILENT_SECONDS)

    def _get(self, url: str, host: str, headers: Mapping[str, str], most_mb: int) -> Reply:
        import httpx2

        content, end = bytearray(), time.monotonic() + MOST_SECONDS
        try:
            with self._client.stream("GET", url, headers=headers) as response:
                declared = response.headers.get("content-length", "")
                fits = not declared.isdecimal() or int(declared) <= most_mb * 10**6
                for piece in response.iter_bytes() if fits else ():
                    content += piece
                    if time.monotonic() > end:
                        raise UnreachableError(f"{host} took over {MOST_SECONDS} s to answer.")
                    if not (fits := len(content) <= most_mb * 10**6):
                        break
        except httpx2.LocalProtocolError as error:  # Its message quotes the header.
            raise SourceError("A header or the token holds a character that HTTP forbids.") from error
        except httpx2.HTTPError as error:
            raise UnreachableError(f"Cannot reach {host}: {str(error) or type(error).__name__}.") from error
        next_page = response.links.get("next", {}).get("url")
        return Reply(
            response.status_code,
            response.headers,
            bytes(content) if fits else None,
            response.charset_encoding,
            next_page,
        )


def seconds_to_wait(status: int, headers: Mapping[str, str]) -> float | None:
    """None unless the reply says to come back later."""
    if status not in (403, 429, 503):
        return None
    now, asked = _instant(headers.get("date")) or time.time(), headers.get("retry-after", "").strip()
    if asked.isdecimal():
        seconds = float(asked)
    elif moment := _instant(asked):
        seconds = moment - now
    elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        seconds = float(headers["x-ratelimit-reset"]) - now
    else:
        return USUAL_WAIT if status == 429 else None
    return min(max(seconds, 1), LONGEST_WAIT)


def _instant(text: str | None) -> float | None:
    try:
        return parsedate_to_datetime(text or "").timestamp()
    except ValueError, OverflowError:
        return None
