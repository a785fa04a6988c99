"""The server's own certificate."""

import os
import ssl
from datetime import UTC, datetime
from pathlib import Path

from whyrank.errors import InvalidInputError


def tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password=" ")  # Or an encrypted key would ask the terminal for one.
    except OSError as error:
        cause = "It needs its own key, as a readable PEM file without a passphrase, in certificate_key"
        for file in filter(None, (key, certificate)):
            cause = cause if os.path.isfile(file) else f"There is no file {file}"
        raise InvalidInputError(f"Cannot use the certificate {certificate}. {cause}.") from error
    return context


def check_certificate(certificate: str, key: str | None) -> str:
    from cryptography.x509 import load_pem_x509_certificates

    tls_context(certificate, key)
    own = load_pem_x509_certificates(Path(certificate).read_bytes())[0]
    start, end = own.not_valid_before_utc, own.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        raise InvalidInputError(f"It is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}, so clients refuse it.")
    return f"It fits its key, and is valid until {end:%Y-%m-%d}."
