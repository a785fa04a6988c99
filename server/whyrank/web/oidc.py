"""Access tokens of an OpenID Connect issuer, verified against its keys."""

import logging
import threading
import time
from typing import Any

import anyio
import httpx2
import jwt

from whyrank.access import Caller
from whyrank.errors import SourceError
from whyrank.http_settings import OidcSettings, is_private_channel

ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
"""None with a shared secret, which a published key could pass for."""
CLOCK_SKEW_SECONDS = 60
ANSWER_SECONDS = 5
PAUSE_SECONDS = 1
"""Between fetches that a stranger's tokens can cause."""
UNREACHABLE = "The issuer's keys cannot be fetched, so its tokens cannot be checked right now."

log = logging.getLogger(__name__)


class Issuer:
    def __init__(self, settings: OidcSettings, resource: str) -> None:
        self._settings, self._audience = settings, settings.audience or resource
        self._keys: jwt.PyJWKClient | None = None
        self._failed_at = -float(PAUSE_SECONDS)
        self._fetching = threading.Lock()

    async def identify(self, token: str) -> Caller | None:
        if token.count(".") != 2:
            return None
        try:
            return self._caller(await anyio.to_thread.run_sync(self._claims, token, abandon_on_cancel=True))
        except jwt.PyJWTError as error:
            log.warning("Refused an access token: %.200r", str(error))
            return None

    def _claims(self, token: str) -> dict[str, Any]:
        key_id = jwt.get_unverified_header(token).get("kid", "")
        claims = jwt.decode(
            token,
            self._key(key_id),
            ALGORITHMS,
            audience=self._audience,
            issuer=self._settings.issuer,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp"]},
        )
        if int(claims["exp"]) < time.time():  # The leeway is only for a token that seems to come from the future.
            raise jwt.ExpiredSignatureError("Signature has expired")
        return claims

    def _key(self, key_id: str) -> jwt.PyJWK:
        with self._fetching:
            if time.monotonic() - self._failed_at < PAUSE_SECONDS:
                raise SourceError(UNREACHABLE)
            try:
                self._keys = self._keys or jwt.PyJWKClient(
                    self._keys_url(), timeout=ANSWER_SECONDS, cooldown_duration=PAUSE_SECONDS
                )
                return self._keys.get_signing_key(key_id)
            except (jwt.PyJWKClientConnectionError, httpx2.HTTPError, OSError, ValueError) as error:
                self._failed_at = time.monotonic()
                log.warning("Cannot fetch the keys of %s: %s", self._settings.issuer, error)
                raise SourceError(UNREACHABLE) from error

    def _keys_url(self) -> str:
        if self._settings.jwks_url:
            return self._settings.jwks_url
        url = self._settings.issuer.removesuffix("/") + "/.well-known/openid-configuration"
        match httpx2.get(url, timeout=ANSWER_SECONDS).raise_for_status().json():
            case {"issuer": issuer} if issuer != self._settings.issuer:
                raise ValueError(f"It calls itself {issuer!r}. Write the key issuer just so.")
            case {"jwks_uri": str(keys_url)} if is_private_channel(keys_url):
                return keys_url
        raise ValueError(f"{url} names no https:// address of keys. Set jwks_url.")

    def _caller(self, claims: dict[str, Any]) -> Caller:
        name, groups = (_claim(claims, key) for key in (self._settings.user_claim, self._settings.groups_claim))
        if not _is_name(name):
            raise jwt.MissingRequiredClaimError(self._settings.user_claim)
        if self._settings.user_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise jwt.InvalidTokenError("The email address is not verified")
        named = tuple(filter(_is_name, groups if isinstance(groups, list) else [groups]))
        return Caller(name, named, Caller(name, named).is_among(self._settings.writers))


def _claim(claims: Any, name: str) -> Any:
    """Dots lead into objects, as in realm_access.roles, unless a claim has the whole name, as a URL may."""
    for step in [name] if name in claims else name.split("."):
        claims = claims.get(step) if isinstance(claims, dict) else None
    return claims


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value) and value.isprintable()
