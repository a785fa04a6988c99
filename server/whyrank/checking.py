"""Trying each configured source's connection. No index is opened."""

import tempfile
import time
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from whyrank.background import in_background
from whyrank.config import Config, connector_class
from whyrank.errors import SourceError
from whyrank.protocol import Connector, Context
from whyrank.replies import CheckedSource, CheckReply
from whyrank.sync.connections import as_source_errors

PATIENCE_SECONDS = 60
ENDING_SECONDS = 1


def check_sources(config: Config) -> CheckReply:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        contexts = [
            Context(config.folder, Path(scratch, str(at)), keep_secret=config.secrets.add_from)
            for at in range(len(config.sources))
        ]
        opened: list[Connector] = []
        checks = [
            in_background(partial(_check, config, name, context, opened), "check")
            for name, context in zip(config.sources, contexts, strict=True)
        ]
        try:
            done = wait(checks, PATIENCE_SECONDS).done
        finally:
            for context in contexts:
                context.closing.set()
            for connector in opened:
                connector.close()
            wait(checks, ENDING_SECONDS)
    silence = (False, f"It did not answer within {PATIENCE_SECONDS} s.", PATIENCE_SECONDS)
    sources = []
    for (name, settings), check in zip(config.sources.items(), checks, strict=True):
        ok, detail, seconds = check.result() if check in done else silence
        sources.append(CheckedSource(name=name, type=settings.type, ok=ok, detail=detail, seconds=round(seconds, 2)))
    return CheckReply(
        config=str(config.file) if config.file else None, ok=all(s["ok"] for s in sources), sources=sources
    )


def _check(config: Config, name: str, context: Context, opened: list[Connector]) -> tuple[bool, str, float]:
    settings, started = config.sources[name], time.monotonic()
    try:
        with as_source_errors(config.secrets):
            opened.append(connector := connector_class(settings.type)(settings, context))
            return True, config.secrets.hide(connector.check()), time.monotonic() - started
    except SourceError as error:
        return False, str(error), time.monotonic() - started
