"""From a bearer token to the caller. Nothing else in a request has a say in who that is."""

import logging
import secrets
from collections.abc import Awaitable, Callable

from mcp.server.auth.middleware.bearer_auth import RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from pydantic import InstanceOf
from starlette.authentication import AuthenticationError
from starlette.types import Scope, Send

from whyrank.access import OWNER, Caller
from whyrank.errors import SourceError, WhyrankError
from whyrank.tools.operations import NO_INDEX

type Identify = Callable[[str], Awaitable[Caller | None]]

log = logging.getLogger(__name__)


class _Verified(AccessToken):
    caller: InstanceOf[Caller]


class Verifier:
    """The SDK's `TokenVerifier`."""

    def __init__(self, identify: Identify) -> None:
        self._identify = identify

    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            caller = await self._identify(token.strip())
        except SourceError as error:  # Not a 401, which would make a client throw a good token away.
            raise AuthenticationError(str(error)) from error
        except WhyrankError as error:  # Its message names the server's files, and the caller may be anyone.
            log.error("%s", error)
            raise AuthenticationError(NO_INDEX) from error
        return _Verified(token="", client_id=caller.writer, scopes=[], caller=caller) if caller else None


class TokenRequired(RequireAuthMiddleware):
    async def _send_auth_error(self, send: Send, status_code: int, error: str, description: str) -> None:
        await super()._send_auth_error(send, status_code, error, "The token is unknown, revoked or expired.")


def caller_in(scope: Scope) -> Caller:
    """Raises for a request that was not authenticated."""
    verified: _Verified = scope["user"].access_token
    return verified.caller


class OwnerKeys:
    """For `whyrank ui`. A key passes through a command line and the browser's history, so it works only once."""

    def __init__(self, on_used: Callable[[str], None]) -> None:
        """`on_used` gets the next key."""
        self.key, self._on_used = secrets.token_urlsafe(), on_used
        self._sessions: list[str] = []

    def exchange(self, key: str) -> str | None:
        if not secrets.compare_digest(key.encode(), self.key.encode()):
            return None
        self.key = secrets.token_urlsafe()
        self._sessions.append(secrets.token_urlsafe())
        self._on_used(self.key)
        return self._sessions[-1]

    async def identify(self, token: str) -> Caller | None:
        return OWNER if any(secrets.compare_digest(token.encode(), own.encode()) for own in self._sessions) else None
