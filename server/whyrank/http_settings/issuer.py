"""Asking an OpenID Connect issuer for its public keys."""

from typing import Any

import anyio
import httpx2

from whyrank.errors import SourceError
from whyrank.http_settings.tables import OidcSettings, is_private_channel

ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
"""None with a shared secret, which a published key could pass for."""
ANSWER_SECONDS = 5

Keys = dict[str, dict[str, Any]]
"""JWKs by their kid."""


async def fetch_keys(settings: OidcSettings) -> Keys:
    """Their address is looked up each time, since an issuer may move them."""
    try:
        with anyio.fail_after(ANSWER_SECONDS):
            async with await anyio.to_thread.run_sync(httpx2.AsyncClient) as client:  # It loads certificates.
                return await _keys_at(client, settings.jwks_url or await _discover(client, settings.issuer))
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0] or "It does not answer."
        raise SourceError(f"Cannot fetch the keys of {settings.issuer}: {cause}") from error


def check_issuer(settings: OidcSettings) -> str:
    return f"It publishes signing keys: {len(anyio.run(fetch_keys, settings))}."


async def _discover(client: httpx2.AsyncClient, issuer: str) -> str:
    url = issuer.removesuffix("/") + "/.well-known/openid-configuration"
    match (await client.get(url)).raise_for_status().json():
        case {"issuer": own_name} if own_name != issuer:
            raise ValueError(f"It calls itself {own_name!r}. Write the key issuer just so.")
        case {"jwks_uri": str(keys_url)} if is_private_channel(keys_url):
            return keys_url
    raise ValueError(f"{url} names no https:// address of keys. Set jwks_url.")


async def _keys_at(client: httpx2.AsyncClient, url: str) -> Keys:
    match (await client.get(url)).raise_for_status().json():
        case {"keys": list(listed)} if keys := {key["kid"]: key for key in listed if _can_verify(key)}:
            return keys
    raise ValueError(f"{url} holds no public signing key with a kid.")


def _can_verify(key: Any) -> bool:
    """One that was published with its private part, `d`, proves nothing."""
    if not (isinstance(key, dict) and isinstance(key.get("kid"), str)):
        return False
    is_public = key.get("kty") in ("RSA", "EC", "OKP") and "d" not in key
    return is_public and key.get("use", "sig") == "sig" and key.get("alg", ALGORITHMS[0]) in ALGORITHMS
