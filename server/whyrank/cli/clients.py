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
SETTINGS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "WHYRANK_CACHE", "HF_HOME", "WHYRANK_DEVICE")
"""Without these, the server would see another config and index than the shell does, and get its model again."""
ALWAYS_HANDED_ON = ("HOME", "PATH", "USER", "USERPROFILE", "APPDATA")


def launch_command(arguments: list[str]) -> list[str]:
    """By the interpreter's full path, since a client does not start in the user's shell or environment."""
    return [sys.executable, "-P", "-m", "whyrank", "serve", *arguments]


def as_typed(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def entry_for(client: str, command: list[str], variables: list[str]) -> Entry:
    """`variables` are those that the config needs. They may be secret, so the entry only refers to them."""
    if client == "claude-code":  # It hands on the environment of the shell that started it.
        return Entry(CLIENTS[client], as_typed(["claude", "mcp", "add", "whyrank", "--", *command]))
    env = {name: os.environ[name] for name in SETTINGS if os.environ.get(name)}
    needed = [name for name in variables if name not in ALWAYS_HANDED_ON and name not in env]
    server: dict[str, object] = {"command": command[0], "args": command[1:]}
    if client == "codex":
        server |= {"env_vars": needed} if needed else {}
        server |= {f"env.{name}": value for name, value in env.items()}
        # JSON's strings and lists of them are valid TOML.
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in server.items())
        return Entry(CLIENTS[client], "\n".join(["[mcp_servers.whyrank]", *lines]))
    where = CLIENTS[client]
    if client == "claude-desktop":  # It has no way to refer to a variable.
        env |= {name: f"<the value of {name}>" for name in needed}
        where = f"Fill in {', '.join(needed)}. {where}" if needed else where
    else:
        env |= {name: f"${{env:{name}}}" for name in needed}
    server |= {"env": env} if env else {}
    if client == "vscode":
        return Entry(where, json.dumps({"servers": {"whyrank": {"type": "stdio", **server}}}, indent=2))
    return Entry(where, json.dumps({"mcpServers": {"whyrank": server}}, indent=2))
