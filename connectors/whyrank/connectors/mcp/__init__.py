"""Another MCP server's search tool, asked live."""

from whyrank.connectors.mcp.connector import McpConnector

__all__ = ["McpConnector"]
