"""The MCP server, and serving it over stdio."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

import anyio
from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.stdio import stdio_server
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, PaginatedRequestParams, TextContent, Tool

from whyrank.access import OWNER, Caller
from whyrank.engine import Engine
from whyrank.errors import WhyrankError
from whyrank.replies import to_json
from whyrank.tools.definitions import Definition
from whyrank.tools.operations import Operations

START_UNASKED_SECONDS = 1.0
REPLY_SECONDS = 0.02

Context = ServerRequestContext[Any]


def build_server(
    operations: Operations, caller_of: Callable[[Context], Caller], on_listed: Callable[[], None] = lambda: None
) -> Server[Any]:
    @cache
    def as_tool(definition: Definition) -> Tool:
        return definition.as_tool(operations.engine.reaches_out)

    async def list_tools(context: Context, params: PaginatedRequestParams | None) -> ListToolsResult:
        on_listed()
        return ListToolsResult(tools=list(map(as_tool, operations.offered(caller_of(context)))))

    async def call_tool(context: Context, params: CallToolRequestParams) -> CallToolResult:
        try:
            reply = await operations.call(caller_of(context), params.name, params.arguments or {})
        except WhyrankError as error:
            return CallToolResult(content=[TextContent(type="text", text=str(error))], is_error=True)
        return CallToolResult(content=[TextContent(type="text", text=to_json(reply))], structured_content=reply)

    async def with_instructions(ctx: Context, call_next: CallNext) -> HandlerResult:
        """The SDK has one text for all, and ours names the caller's sources."""
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            return result | {"instructions": await operations.instructions(caller_of(ctx))}
        return result

    server = Server(
        "whyrank",
        version=version("whyrank"),
        get_tool_input_schema=lambda name: None,  # No argument is mirrored in a header, so there is nothing to check.
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.append(with_instructions)
    return server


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
        server = build_server(Operations(engine, read_only=read_only), lambda context: OWNER, listed.set)
        async with (
            stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(start_after, listed)
            await server.run(incoming, outgoing, server.create_initialization_options())
            tasks.cancel_scope.cancel()

    anyio.run(serve)
