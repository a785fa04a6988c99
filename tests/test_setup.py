import json
import os
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from support import MODEL, call, config_file, write_files
from whyrank.cli.main import main

SOURCES = {
    "notes": {"path": "${NOTES}"},
    "tickets": {"type": "sql", "url": "${TICKETS_URL}", "query": "select 1 as id, 'A zeppelin.' as body"},
}


@pytest.fixture
def setup(tmp_path, monkeypatch, capsys):
    """With the user's own config, in a place that only the environment tells."""
    config_file(tmp_path / "config" / "whyrank", SOURCES)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("NOTES", str(write_files(tmp_path / "notes", {"a.md": "A walnut."})))
    monkeypatch.setenv("TICKETS_URL", f"sqlite:///{write_files(tmp_path, {'s3cret.db': ''}) / 's3cret.db'}")

    def printed(*words):
        assert main(["setup", *map(str, words), "--model", MODEL]) == 0
        return capsys.readouterr().out

    return printed


@pytest.mark.anyio
async def test_the_entry_alone_gives_the_server_its_config_and_variables(setup):
    entry = json.loads(setup("cursor"))["mcpServers"]["whyrank"]
    references = {f"${{env:{name}}}": value for name, value in os.environ.items()}
    entry["env"] = {name: references.get(value, value) for name, value in entry["env"].items()}
    async with Client(StdioServerParameters(**entry)) as client:
        reply = await call(client, "search", query="zeppelin", mode="keyword", max_age="0s")
    assert [hit["source"] for hit in reply["results"]] == ["tickets"]


def test_an_entry_names_the_variables_that_it_needs_but_not_their_values(setup, tmp_path):
    printed = {client: setup(client) for client in ("claude-desktop", "vscode", "codex")}
    assert all("TICKETS_URL" in text and "s3cret" not in text for text in printed.values())
    codex = tomllib.loads(printed["codex"])["mcp_servers"]["whyrank"]
    assert (codex["env_vars"], codex["env"]["XDG_DATA_HOME"]) == (["NOTES", "TICKETS_URL"], str(tmp_path / "data"))
    assert tomllib.loads(setup("codex", tmp_path / "notes"))["mcp_servers"]["whyrank"]["env_vars"] == ["NOTES"]
