"""The entry that each MCP client needs."""

import json
import os
import shlex
import subprocess
import sys
from typing import NamedTuple


class Entry(NamedTuple):
    where: str
    text: str


CLIENTS = {
    "claude-code": "Run this in your project's folder:",
    "claude-desktop": "Add this to claude_desktop_config.json (Settings > Developer > Edit Config), then restart:",
    "cursor": "Add this to .cursor/mcp.json in your project, or to ~/.cursor/mcp.json:",
    "vscode": "Add this to .vscode/mcp.json in your project:",
    "codex": "Add this to ~/.codex/config.toml:",
}


def launch_command(arguments: list[str]) -> list[str]:
    """By the interpreter's full path, since a client does not start in the user's shell or environment."""
    return [sys.executable, "-P", "-m", "whyrank", "serve", *arguments]


def as_typed(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def entry_for(client: str, command: list[str]) -> Entry:
    server = {"command": command[0], "args": command[1:]}
    if client == "claude-code":
        text = as_typed(["claude", "mcp", "add", "whyrank", "--", *command])
    elif client == "codex":  # JSON's strings and lists of them are valid TOML.
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in server.items())
        text = "\n".join(["[mcp_servers.whyrank]", *lines])
    elif client == "vscode":
        text = json.dumps({"servers": {"whyrank": {"type": "stdio", **server}}}, indent=2)
    else:
        text = json.dumps({"mcpServers": {"whyrank": server}}, indent=2)
    return Entry(CLIENTS[client], text)
