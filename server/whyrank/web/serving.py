"""Running an HTTP server beside the engine, and ending both cleanly."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from whyrank.background import in_background, interruptibly
from whyrank.engine import Engine
from whyrank.errors import InvalidInputError, WhyrankError
from whyrank.http_settings import HttpSettings, is_loopback
from whyrank.http_settings.certificate import tls_context
from whyrank.web.address import LOOPBACK, Address, Names
from whyrank.web.app import owner_app, team_app
from whyrank.web.guards import Doorway
from whyrank.web.identity import OwnerKeys

GRACE_SECONDS = 5
"""For the requests under way. One that takes longer is then refused or dropped."""
IDLE_SECONDS = 75
"""Longer than proxies and clients keep a connection, so that it is never closed just as they use it."""
LOOK_SECONDS = 0.2


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.create_task(self._drop_connections())
        await super().shutdown(sockets)
        dropping.cancel()

    async def _drop_connections(self) -> None:
        """Once all is sent. uvicorn would wait for each idle TLS client to take its leave, and for a stalled upload."""
        state, end = self.server_state, time.monotonic() + GRACE_SECONDS + 1
        while time.monotonic() < end:
            await asyncio.sleep(LOOK_SECONDS)
            if not state.tasks and not any(_is_sending(each.transport) for each in state.connections):
                break
        for connection in list(state.connections):
            connection.transport.abort()
        state.connections.clear()


def _is_sending(transport: asyncio.Transport) -> bool:
    try:
        return bool(transport.get_write_buffer_size())
    except AttributeError:  # From a TLS transport that was closed twice.
        return False


@dataclass(frozen=True)
class Running:
    url: str
    _served: Future[None]

    def wait(self) -> None:
        """Until it is interrupted."""
        interruptibly(lambda seconds: wait([self._served], seconds).done)
        raise WhyrankError(f"The HTTP server stopped: {self._served.exception() or 'the log has the cause'}.")


@contextmanager
def serving_team(engine: Engine, address: Address, *, read_only: bool = False) -> Iterator[Running]:
    """Closes the engine when it ends."""
    settings = engine.http_settings
    if settings.oidc and address.is_everywhere and not settings.url:
        raise InvalidInputError("With an issuer, clients must know this server's address. Set `url` under [http].")
    if not (is_loopback(address.host) or settings.certificate or settings.url):
        raise InvalidInputError(
            f"On {address.host}, tokens and documents would cross the network unencrypted. Under [http] in the config,"
            " set `certificate`, or set `url` to a proxy's https:// address or, on a network that you trust, to this"
            " server's http:// one."
        )
    with _serving(engine, address, settings, partial(team_app, engine, read_only=read_only)) as running:
        yield running


@contextmanager
def serving_owner(engine: Engine, port: int, flags: str, on_next_link: Callable[[str], None]) -> Iterator[Running]:
    """Its `url` opens the page once, as the owner. Closes the engine when it ends."""
    keys = OwnerKeys(lambda key: on_next_link(link(key)))

    def link(key: str) -> str:
        return f"{running.url}/#key={key}"

    with _serving(
        engine, Address.parse(f"{LOOPBACK}:{port}"), HttpSettings(), lambda url: owner_app(engine, keys, flags)
    ) as running:
        yield replace(running, url=link(keys.key))


@contextmanager
def _serving(
    engine: Engine, address: Address, settings: HttpSettings, app_at: Callable[[str], ASGIApp]
) -> Iterator[Running]:
    with address.listen() as listener:
        address = replace(address, port=listener.getsockname()[1])
        url = f"{'https' if settings.certificate else 'http'}://{address}"
        server = _Server(_config(Doorway(app_at(settings.url or url), Names(address, settings)), settings))
        # Outside the main thread, uvicorn leaves the signals to us.
        served = in_background(partial(server.run, [listener]), "http")
        try:
            engine.start_serving()
            yield Running(url, served)
        finally:
            server.should_exit = True
            engine.stop_waiting()
            wait([served], GRACE_SECONDS)
            engine.close()
            wait([served])


def _config(app: ASGIApp, settings: HttpSettings) -> uvicorn.Config:
    tls = settings.certificate and tls_context(settings.certificate, settings.certificate_key)
    return uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS + 2,
        ssl_context_factory=(lambda config, default: tls) if tls else None,
    )
