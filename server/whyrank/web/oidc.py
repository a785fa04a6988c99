"""Access tokens of an OpenID Connect issuer, verified against its keys."""

import logging
import math
import time
from typing import Any

import jwt

from whyrank.access import Caller
from whyrank.http_settings import OidcSettings
from whyrank.http_settings.issuer import ALGORITHMS
from whyrank.web.issuer_keys import IssuerKeys

CLOCK_SKEW_SECONDS = 60
LOG_PAUSE_SECONDS = 1
"""Anyone can send a token, and must not be able to fill the log."""

log = logging.getLogger(__name__)


class Issuer:
    def __init__(self, settings: OidcSettings, resource: str) -> None:
        self._settings, self._audience = settings, settings.audience or resource
        self.keys = IssuerKeys(settings)
        self._logged_at = -math.inf

    async def identify(self, token: str) -> Caller | None:
        if token.count(".") != 2:
            return None
        try:
            return self._caller(await self._claims(token))
        except jwt.PyJWTError as error:
            if time.monotonic() - self._logged_at > LOG_PAUSE_SECONDS:
                self._logged_at = time.monotonic()
                wanted = f" It must be {self._audience}." * isinstance(error, jwt.InvalidAudienceError)
                log.warning("Refused an access token: %.200r.%s", str(error), wanted)
            return None

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError("Its algorithm is not allowed")
        if (key := await self.keys.named(header.get("kid", ""))) is None:
            raise jwt.InvalidTokenError("The issuer has no key of its kid")
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, key.get("alg", header["alg"])),
            ALGORITHMS,
            audience=self._audience,
            issuer=self._settings.issuer,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp"]},
        )
        if int(claims["exp"]) < time.time():  # The leeway is only for a token that seems to come from the future.
            raise jwt.ExpiredSignatureError("Signature has expired")
        return claims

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
