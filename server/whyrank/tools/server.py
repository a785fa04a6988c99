"""The MCP server, whatever carries its messages."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp_types import CallToolRequestParams, CallToolResult, ListToolsResult, PaginatedRequestParams, TextContent, Tool

from whyrank.access import Caller
from whyrank.errors import WhyrankError
from whyrank.replies import to_json
from whyrank.tools.definitions import Definition
from whyrank.tools.operations import Operations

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
    server.middleware[:] = [with_instructions]  # Without the SDK's tracing, which nothing here would export.
    return server
