"""Serving the tools over stdio: parse, call the engine, format."""

import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, PaginatedRequestParams, TextContent

from whyrank.arguments import IngestArguments, parse
from whyrank.engine import Engine
from whyrank.errors import InvalidInputError, WhyrankError, choices
from whyrank.replies import to_json
from whyrank.tools.definitions import DEFINITIONS, instructions

START_UNASKED_SECONDS = 1.0
REPLY_SECONDS = 0.02

log = logging.getLogger(__name__)


def build_server(engine: Engine, *, read_only: bool, on_listed: Callable[[], None]) -> Server[Any]:
    offered = {tool.name: tool for tool in DEFINITIONS if not (read_only and tool.writes)}
    listing = ListToolsResult(tools=[tool.as_tool(engine.reaches_out) for tool in offered.values()])

    def call(name: str, given: dict[str, Any]) -> CallToolResult:
        try:
            if name not in offered:
                raise InvalidInputError(f"Unknown tool {name!r}. Valid ones: {choices(offered)}.")
            # Parsing here keeps an agent from reaching the engine's other parameters, such as `caller`.
            arguments = parse(offered[name].arguments, given)
            options = {field: getattr(arguments, field) for field in arguments.model_fields_set}
            if isinstance(arguments, IngestArguments):
                options |= {"wait": arguments.wait, "confined": True}
            engine.start_serving()
            reply = getattr(engine, name)(**options)
        except WhyrankError as error:
            return _failure(str(error))
        except Exception as error:
            log.exception("The tool %s failed.", name)
            return _failure(f"{name} failed unexpectedly ({type(error).__name__}). The server's log has the cause.")
        return CallToolResult(content=[TextContent(type="text", text=to_json(reply))], structured_content=reply)

    async def list_tools(context: ServerRequestContext[Any], params: PaginatedRequestParams | None) -> ListToolsResult:
        on_listed()
        return listing

    async def call_tool(context: ServerRequestContext[Any], params: CallToolRequestParams) -> CallToolResult:
        # Abandoned on cancellation, so that a waiting ingest does not keep the server from ending.
        return await anyio.to_thread.run_sync(
            partial(call, params.name, params.arguments or {}), abandon_on_cancel=True
        )

    return Server(
        "whyrank",
        version=version("whyrank"),
        instructions=instructions(engine.sources()),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(engine: Engine, *, read_only: bool = False) -> None:
    """Returns when the client closes stdin."""
    # The SDK hands descriptor 1 back when it stops, and buffered prints would then reach the client. We never do.
    wire = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8", newline="\n")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    async def start_after(listed: anyio.Event) -> None:
        """Loading a large tokenizer holds Python's lock for half a second, so the tools are listed first."""
        with anyio.move_on_after(START_UNASKED_SECONDS):
            await listed.wait()
        await anyio.sleep(REPLY_SECONDS)
        await anyio.to_thread.run_sync(engine.start_serving)

    async def serve() -> None:
        listed = anyio.Event()
        server = build_server(engine, read_only=read_only, on_listed=listed.set)
        async with (
            stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(start_after, listed)
            await server.run(incoming, outgoing, server.create_initialization_options())
            tasks.cancel_scope.cancel()

    anyio.run(serve)


def _failure(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=message)], is_error=True)
