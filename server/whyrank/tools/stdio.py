"""Serving MCP over standard input and output."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, BinaryIO

import anyio
from mcp.server.stdio import stdio_server

from whyrank.access import OWNER
from whyrank.background import in_background
from whyrank.engine import Engine
from whyrank.tools.operations import Operations
from whyrank.tools.server import build_server

START_UNASKED_SECONDS = 1.0
REPLY_SECONDS = 0.02


class _Wire:
    """In place of the SDK's files, which hand each read, write and flush to another thread and wait for it."""

    def __init__(self, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), outgoing
        with open(os.devnull, "rb") as nothing:  # So that nothing else can read the client's messages away.
            os.dup2(nothing.fileno(), 0)

    async def __aiter__(self) -> AsyncIterator[str]:
        """Reading never pauses, so a client that writes before it reads cannot block both sides."""
        loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

        def read() -> None:
            with suppress(RuntimeError):  # The loop has ended.
                with suppress(OSError):
                    for line in self._incoming:
                        loop.call_soon_threadsafe(lines.put_nowait, line)
                loop.call_soon_threadsafe(lines.put_nowait, b"")

        in_background(read, "input")
        while line := await lines.get():
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        self._outgoing.write(text.encode())

    async def flush(self) -> None:
        self._outgoing.flush()


def serve_stdio(engine: Engine, stdout: BinaryIO, *, read_only: bool = False) -> None:
    """Returns when the client closes either stream. Nothing else may write to `stdout`."""
    wire: Any = _Wire(stdout)

    async def start_after(listed: anyio.Event) -> None:
        """Listing the tools comes before reading the folders."""
        with anyio.move_on_after(START_UNASKED_SECONDS):
            await listed.wait()
        await anyio.sleep(REPLY_SECONDS)
        await anyio.to_thread.run_sync(engine.start_serving)

    async def serve() -> None:
        listed = anyio.Event()
        server = build_server(
            Operations(engine, read_only=read_only, has_one_caller=True), lambda context: OWNER, listed.set
        )
        async with stdio_server(wire, wire) as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(start_after, listed)
            await server.run(incoming, outgoing, server.create_initialization_options())
            tasks.cancel_scope.cancel()

    with suppress(BrokenPipeError):
        anyio.run(serve)
