"""Trying all that a config names: sources, the model server, the certificate and the issuer. No index is opened."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from whyrank.background import in_background
from whyrank.config import Config, connector_class
from whyrank.errors import SourceError
from whyrank.model_server import ModelServer
from whyrank.protocol import Connector, Context, Settings
from whyrank.replies import CheckedSource, CheckReply
from whyrank.secrecy import Secrets
from whyrank.sync.connections import as_source_errors
from whyrank.text import whole

PATIENCE_SECONDS = 60
ENDING_SECONDS = 1


class _Check(NamedTuple):
    name: str
    type: str
    run: Callable[[], str]


def check_sources(config: Config) -> CheckReply:
    closing, opened = threading.Event(), list[Connector]()

    def check_source(settings: Settings, own_folder: Path) -> str:
        context = Context(config.folder, own_folder, closing, keep_secret=config.secrets.add_from)
        opened.append(connector := connector_class(settings.type)(settings, context))
        return connector.check()

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        checks = [
            _Check(name, settings.type, partial(check_source, settings, Path(scratch, str(at))))
            for at, (name, settings) in enumerate(config.sources.items())
        ]
        checks += _of_other_tables(config, closing)
        runs = [in_background(partial(_outcome, check, config.secrets), "check") for check in checks]
        try:
            done = wait(runs, PATIENCE_SECONDS).done
        finally:
            closing.set()
            for connector in opened:
                with suppress(Exception):  # The others must end their programs too.
                    connector.close()
            wait(runs, ENDING_SECONDS)
    silence = (False, f"It did not answer within {PATIENCE_SECONDS} s.", PATIENCE_SECONDS)
    sources = []
    for check, run in zip(checks, runs, strict=True):
        ok, detail, seconds = run.result() if run in done else silence
        sources.append(CheckedSource(name=check.name, type=check.type, ok=ok, detail=detail, seconds=round(seconds, 2)))
    file = whole(str(config.file)) if config.file else None
    return CheckReply(config=file, ok=all(source["ok"] for source in sources), sources=sources)


def _of_other_tables(config: Config, closing: threading.Event) -> Iterator[_Check]:
    from whyrank.http_settings.certificate import check_certificate  # These would slow every other command's start.
    from whyrank.http_settings.issuer import check_issuer

    if config.model_server:
        yield _Check("[model_server]", "model", partial(_check_model, config.model_server, config.deadline, closing))
    if (http := config.http) and http.certificate:
        yield _Check("[http]", "certificate", partial(check_certificate, http.certificate, http.certificate_key))
    if http and http.oidc:
        yield _Check("[http.oidc]", "issuer", partial(check_issuer, http.oidc))


def _check_model(server: ModelServer, deadline: float, closing: threading.Event) -> str:
    from whyrank.models.server_runtime import served_embedder

    width = len(served_embedder(server, deadline, closing).spec.probe)
    return f"It runs {server.model}, with {width} dimensions."


def _outcome(check: _Check, secrets: Secrets) -> tuple[bool, str, float]:
    started = time.monotonic()
    try:
        with as_source_errors(secrets):
            return True, whole(secrets.hide(check.run())), time.monotonic() - started
    except SourceError as error:
        return False, str(error), time.monotonic() - started
