"""The commands that serve HTTP until they are interrupted."""

import sys
import webbrowser
from contextlib import suppress
from typing import TextIO

from whyrank.background import in_background
from whyrank.cli.render import one_line
from whyrank.engine import Engine
from whyrank.web.address import Address
from whyrank.web.serving import serving_owner, serving_team


def serve_team(engine: Engine, address: Address, *, read_only: bool) -> None:
    settings = engine.http_settings
    with serving_team(engine, address, read_only=read_only) as running, suppress(KeyboardInterrupt):
        _say(f"Serving MCP at {running.url}/mcp and the page at {running.url}/")
        if settings.url:
            _say(f"Callers reach it at {settings.url}/mcp")
        if settings.oidc:
            audience = settings.oidc.audience or f"{settings.url or running.url}/mcp"
            _say(f"Taking the tokens of {settings.oidc.issuer} for the audience {audience}")
        for name, readers in engine.sharing().items():
            _say(f"Readers of {name}: {', '.join(readers) or 'only those that a document names itself'}")
        if not settings.oidc and not engine.tokens.listed():
            _say("Nobody has a token yet. Run `whyrank token add NAME` with the same --index or --config.")
        running.wait()


def serve_page(engine: Engine, port: int, flags: str, stdout: TextIO, *, opens_browser: bool) -> None:
    def announce(link: str) -> None:
        with suppress(OSError):  # Whoever took the first link may have stopped reading.
            print(link, file=stdout, flush=True)

    with serving_owner(engine, port, flags, announce) as running, suppress(KeyboardInterrupt):
        _say("Each link opens the page once. Stop with Ctrl-C.")
        announce(running.url)
        if opens_browser:
            in_background(lambda: webbrowser.open(running.url), "browser")
        running.wait()


def _say(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
