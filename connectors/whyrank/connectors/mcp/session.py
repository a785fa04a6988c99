"""One session with another MCP server. The SDK is asynchronous, so it gets a thread with an event loop."""

import logging
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from whyrank.background import in_background
from whyrank.connectors.programs import end_children_marked, last_words
from whyrank.protocol import SourceError

PATIENCE_SECONDS = 45
ENDING_SECONDS = 0.2
MARK = "WHYRANK_SESSION"


class Server(NamedTuple):
    command: Sequence[str] | None
    env: Mapping[str, str]
    folder: Path
    url: str | None
    headers: dict[str, str]


class Session:
    def __init__(self, server: Server) -> None:
        import anyio

        # Its tracebacks quote what the server printed, cut short, so that a secret in it would not be recognised.
        for name in ("mcp.client", "client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._server, self._mark = server, secrets.token_hex(8)
        self._portal = Future[Any]()
        self._client = Future[Any]()
        self.has_answered = False
        self._refusal: int | None = None
        self._life = in_background(lambda: anyio.run(self._live), "mcp")

    @property
    def has_ended(self) -> bool:
        return self._life.done()

    def ask(self, request: Callable[[Any], Awaitable[Any]]) -> Any:
        try:
            wait([self._client, self._life], PATIENCE_SECONDS, "FIRST_COMPLETED")
            if self._life.done():
                self._life.result()
            reply = self._portal.result(0).start_task_soon(request, self._client.result(0)).result(PATIENCE_SECONDS)
        except Exception as error:
            if self._refusal:
                raise SourceError(
                    f"It refuses the credentials (HTTP {self._refusal}). They may have expired."
                ) from error
            if isinstance(error, TimeoutError):
                raise SourceError(f"It did not answer within {PATIENCE_SECONDS} s.") from error
            raise
        self.has_answered = True
        return reply

    def end(self) -> None:
        with suppress(RuntimeError, TimeoutError):
            self._portal.result(ENDING_SECONDS).start_task_soon(self._scope.cancel)
        wait([self._life], ENDING_SECONDS)
        if not self._life.done():  # The SDK would give a server that ignores the end of its input seconds more.
            end_children_marked(MARK, self._mark)

    async def _live(self) -> None:
        import anyio
        from anyio.from_thread import BlockingPortal

        with tempfile.TemporaryFile() as log:
            try:
                async with BlockingPortal() as portal:
                    with anyio.CancelScope() as self._scope:
                        self._portal.set_result(portal)
                        # The older handshake first, since the newer one's probe crashes servers on early SDKs.
                        try:
                            await self._hold(log, "legacy")
                        except Exception:
                            if self._client.done():
                                raise
                            await self._hold(log, "auto")
                    await portal.stop(cancel_remaining=True)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                name = self._server.command[0] if self._server.command else "the server"
                cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
                raise SourceError(f"Cannot reach {name}: {cause.rstrip('.')}. {last_words(log)}") from error

    async def _hold(self, log: Any, mode: str) -> None:
        import anyio

        async with self._connection(log, mode) as client:
            self._client.set_result(client)
            await anyio.sleep_forever()

    @asynccontextmanager
    async def _connection(self, log: Any, mode: str) -> AsyncIterator[Any]:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async def note_refusal(response: httpx2.Response) -> None:
            self._refusal = response.status_code if response.status_code in (401, 403) else self._refusal

        settings = self._server
        if settings.command:
            env = {**settings.env, MARK: self._mark}
            server = StdioServerParameters(
                command=settings.command[0], args=list(settings.command[1:]), env=env, cwd=settings.folder
            )
            async with Client(stdio_client(server, log), mode=mode, validate_tool_results=False) as client:
                yield client
            return
        async with (
            httpx2.AsyncClient(
                headers=settings.headers, timeout=PATIENCE_SECONDS, event_hooks={"response": [note_refusal]}
            ) as http,
            Client(
                streamable_http_client(settings.url or "", http_client=http), mode=mode, validate_tool_results=False
            ) as client,
        ):
            yield client
