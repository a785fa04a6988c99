"""An issuer's public keys. A slow or failing issuer must not hold up the tokens whose keys are known."""

import logging
import math
import time
from typing import Any

import anyio

from whyrank.errors import SourceError
from whyrank.http_settings import OidcSettings
from whyrank.http_settings.issuer import Keys, fetch_keys

FRESH_SECONDS, USABLE_SECONDS = 300, 3600
PAUSE_SECONDS, LONG_PAUSE_SECONDS = 1, 30
"""Between fetches: for a key that is unknown, as any stranger's may be, and for one that is only old."""

log = logging.getLogger(__name__)


class IssuerKeys:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._keys: Keys = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = anyio.Lock()

    async def named(self, key_id: str) -> dict[str, Any] | None:
        """As a JWK, or None if the issuer has no such key."""
        if not self._usable(key_id):
            await self.refresh(PAUSE_SECONDS)
        elif time.monotonic() - self._fetched_at > FRESH_SECONDS and not self._fetching.locked():
            await self.refresh(LONG_PAUSE_SECONDS)
        if not (key := self._usable(key_id)) and self._tried_at > self._fetched_at:
            raise SourceError("The issuer's keys cannot be fetched, so its tokens cannot be checked right now.")
        return key

    async def refresh(self, pause: float = 0) -> None:
        async with self._fetching:
            if time.monotonic() - self._tried_at < pause:
                return
            try:
                self._keys = await fetch_keys(self._settings)
                self._fetched_at = self._tried_at = time.monotonic()
            except SourceError as error:
                self._tried_at = time.monotonic()
                log.warning("%s", error)

    def _usable(self, key_id: str) -> dict[str, Any] | None:
        return self._keys.get(key_id) if time.monotonic() - self._fetched_at < USABLE_SECONDS else None
