"""Serving over HTTP: MCP, the JSON API and the page."""
