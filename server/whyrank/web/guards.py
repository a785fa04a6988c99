"""What a request passes before any route sees it."""

import math
import time

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyrank.http_settings import HttpSettings
from whyrank.web.address import Names
from whyrank.web.identity import caller_in
from whyrank.web.refusals import refusal

MB = 2**20
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
UNKNOWN_HOST = "This server does not go by that name. Its owner can add the name to `hosts` under [http] in the config."
FOREIGN_ORIGIN = "Pages of that origin may not call this server. Its owner can add it to `origins` under [http]."


class Doorway:
    """Around everything. The SDK's own check covers only its route, and only on loopback."""

    def __init__(self, app: ASGIApp, names: Names) -> None:
        self._app, self._names = app, names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app if scope["type"] == "lifespan" else self._refusal(scope) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = ",".join(headers.getlist("host"))
        if not self._names.has_host(host):
            return refusal(scope, 421, UNKNOWN_HOST)
        if not all(self._names.has_origin(origin, host) for origin in headers.getlist("origin")):
            return refusal(scope, 403, FOREIGN_ORIGIN)
        return None


class Limits:
    """Behind the check of the token, and before the body is read."""

    def __init__(self, app: ASGIApp, settings: HttpSettings) -> None:
        self._settings = settings
        self._app = RequestBodyLimitMiddleware(app, settings.largest_body_mb * MB)  # For one of unstated length.
        self._rate = RateLimitItemPerMinute(settings.requests_a_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        name, most_mb = caller_in(scope).name, self._settings.largest_body_mb
        if name is not None and not self._limiter.hit(self._rate, name):
            wait = max(1, math.ceil(self._limiter.get_window_stats(self._rate, name).reset_time - time.time()))
            message = f"You are past the limit of {self._rate.amount:,} requests a minute. Try again in {wait} s."
            return refusal(scope, 429, message, {"Retry-After": str(wait)})
        if int(Headers(scope=scope).get("content-length", "0").partition(",")[0]) > most_mb * MB:
            return refusal(scope, 413, f"The request is over the limit of {most_mb} MB. Send less at a time.")
        return None
