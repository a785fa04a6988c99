"""The config's tables [http] and [http.oidc]."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, ValidationError, model_validator

from whyrank.arguments import Arguments, Name, Readers, as_list
from whyrank.settings import LocalPath

HOST = re.compile(r"(?P<name>[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")
ORIGIN = re.compile(rf"(?P<scheme>[a-z][a-z0-9+.-]*)://{HOST.pattern}")
USUAL_PORTS = {"http": ":80", "https": ":443"}


def ip_of(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return ip.is_loopback if (ip := ip_of(host)) else host == "localhost"


def is_private_channel(url: str) -> bool:
    parts = urlsplit(url)
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    )


def _host_name(text: str) -> str:
    if not (host := HOST.fullmatch(text.lower())):
        raise ValueError("Write a host name alone, such as search.example.com")
    return host["name"]


def _origin(text: str) -> str:
    """As a browser sends it."""
    if not (origin := ORIGIN.fullmatch(text.lower().removesuffix("/"))):
        raise ValueError("Write a scheme and a host with no path, such as https://search.example.com")
    return origin[0].removesuffix(USUAL_PORTS.get(origin["scheme"], ""))


def valid_url(text: str) -> str:
    try:
        AnyHttpUrl(text)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
    return text


def _public_address(text: str) -> str:
    if not text.lower().startswith(("http://", "https://")):
        raise ValueError("Start it with https:// or http://")
    return _origin(valid_url(text).removesuffix("/").removesuffix("/mcp"))


def _source_of_keys(url: str) -> str:
    if not is_private_channel(valid_url(url)):
        raise ValueError("It must be an https:// address, or anyone on the way could sign tokens")
    return url


class OidcSettings(Arguments):
    issuer: Annotated[Name, AfterValidator(_source_of_keys)]
    audience: Name | None = None
    jwks_url: Annotated[Name, AfterValidator(_source_of_keys)] | None = None
    user_claim: Name = "sub"
    groups_claim: Name = "groups"
    scopes: Annotated[list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]], BeforeValidator(as_list)] = Field(
        default=[]
    )
    writers: Readers = Field(default=[])


class HttpSettings(Arguments):
    url: Annotated[Name, AfterValidator(_public_address)] | None = None
    hosts: Annotated[list[Annotated[Name, AfterValidator(_host_name)]], BeforeValidator(as_list)] = Field(default=[])
    origins: Annotated[list[Annotated[Name, AfterValidator(_origin)]], BeforeValidator(as_list)] = Field(default=[])
    certificate: LocalPath | None = None
    certificate_key: LocalPath | None = None
    requests_a_minute: int = Field(default=1200, ge=1)
    largest_body_mb: int = Field(default=4, ge=1, le=1000)
    oidc: OidcSettings | None = None

    @model_validator(mode="after")
    def _has_a_certificate_for_its_key(self) -> Self:
        if self.certificate_key and not self.certificate:
            raise ValueError("Give the certificate that certificate_key belongs to")
        return self
