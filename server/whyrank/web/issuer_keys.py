"""An issuer's public keys. A slow or failing issuer must not hold up the tokens whose keys are known."""

import logging
import math
import time
from typing import Any

import anyio
import httpx2

from whyrank.errors import SourceError
from whyrank.http_settings import OidcSettings, is_private_channel

ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
"""None with a shared secret, which a published key could pass for."""
FRESH_SECONDS, USABLE_SECONDS = 300, 3600
ANSWER_SECONDS = 5
PAUSE_SECONDS, LONG_PAUSE_SECONDS = 1, 30
"""Between fetches: for a key that is unknown, as any stranger's may be, and for one that is only old."""

log = logging.getLogger(__name__)


class IssuerKeys:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings, self._url = settings, settings.jwks_url
        self._keys: dict[object, dict[str, Any]] = {}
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
                with anyio.fail_after(ANSWER_SECONDS):
                    self._keys = await self._fetch()
                self._fetched_at = self._tried_at = time.monotonic()
            except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
                self._tried_at = time.monotonic()
                cause = str(error).partition("\n")[0] or "It does not answer."
                log.warning("Cannot fetch the keys of %s: %s", self._settings.issuer, cause)

    def _usable(self, key_id: str) -> dict[str, Any] | None:
        return self._keys.get(key_id) if time.monotonic() - self._fetched_at < USABLE_SECONDS else None

    async def _fetch(self) -> dict[object, dict[str, Any]]:
        async with await anyio.to_thread.run_sync(httpx2.AsyncClient) as client:  # It loads certificates.
            self._url = self._url or await self._discover(client)
            match (await client.get(self._url)).raise_for_status().json():
                case {"keys": list(listed)}:
                    if keys := {key["kid"]: key for key in listed if _can_verify(key)}:
                        return keys
        raise ValueError(f"{self._url} holds no public signing key with a kid.")

    async def _discover(self, client: httpx2.AsyncClient) -> str:
        url = self._settings.issuer.removesuffix("/") + "/.well-known/openid-configuration"
        match (await client.get(url)).raise_for_status().json():
            case {"issuer": issuer} if issuer != self._settings.issuer:
                raise ValueError(f"It calls itself {issuer!r}. Write the key issuer just so.")
            case {"jwks_uri": str(keys_url)} if is_private_channel(keys_url):
                return keys_url
        raise ValueError(f"{url} names no https:// address of keys. Set jwks_url.")


def _can_verify(key: Any) -> bool:
    """One that was published with its private part, `d`, proves nothing."""
    is_named = isinstance(key, dict) and isinstance(key.get("kid"), str)
    return (
        is_named and key.get("use", "sig") == "sig" and key.get("alg", ALGORITHMS[0]) in ALGORITHMS and "d" not in key
    )
