"""The config's table [http], and reading what it names."""

from whyrank.http_settings.tables import HOST, ORIGIN, HttpSettings, OidcSettings, ip_of, is_loopback, valid_url

__all__ = ["HOST", "ORIGIN", "HttpSettings", "OidcSettings", "ip_of", "is_loopback", "valid_url"]
