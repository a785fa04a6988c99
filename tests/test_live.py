"""Other MCP servers as lists of their own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from servers import free_ports, program
from support import MODEL, WHYRANK, by_keyword, catalog_rows, config_file, wait_until, whyrank_json, write_files
from whyrank import scheduling
from whyrank.access import Caller
from whyrank.engine import Engine, check
from whyrank.errors import InvalidInputError, NotFoundError

VENDOR = """
import json, os, sys, time
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("vendor")

@server.tool()
def find(words: str) -> list[dict] | list[str]:
    with open("asked.txt", "a") as log:
        print(words, file=log)
    if "stall" in words:
        time.sleep(600)
    if "crash" in words:
        os._exit(1)
    if "expired" in words:
        raise ToolError(f"The token {os.environ['VENDOR_TOKEN']} has expired.")
    return json.load(open("replies.json")).get(words, [])

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
DEPLOY = "# Deploying\n\nReleases go out on Tuesdays. Roll back with the previous container image."
REPLIES = {
    "releases": [
        {
            "id": "T-1",
            "title": "Freeze",
            "snippet": "No releases in December.",
            "url": "https://vendor.example/1",
            "state": "open",
        },
        {"id": "T-2", "content": DEPLOY},
        {"id": "T-3", "title": "Lunch", "snippet": "Soup is served at noon.", "state": "closed"},
    ],
    "freeze": [{"id": "T-1", "title": "Freeze", "snippet": "The freeze ends in January."}],
    "plain": ["A plain walnut.", "A plain pepper."],
}


@pytest.fixture
def vendor(tmp_path):
    write_files(tmp_path, {"vendor.py": VENDOR, "replies.json": json.dumps(REPLIES), "asked.txt": ""})
    settings = {"type": "mcp", "command": [sys.executable, "vendor.py"], "tool": "find", "query_argument": "words"}
    return settings | {"env": {"VENDOR_TOKEN": "vendor-t0ken-123"}}


def asked(tmp_path):
    return (tmp_path / "asked.txt").read_text().splitlines()


def test_a_writer_cannot_take_a_live_results_place(configured, vendor):
    engine, ann = (
        configured(sources={"vendor": vendor | {"readers": ["everyone"], "live": True}}),
        Caller("ann", (), True),
    )
    forged = [
        {"id": "url", "text": "Releases are fine.", "url": "https://vendor.example/1"},
        {"id": "text", "text": DEPLOY},
    ]
    engine.ingest(documents=[document | {"readers": ["everyone"]} for document in forged], caller=ann)
    hits = engine.search("releases", limit=10, caller=Caller("kit"))["results"]
    assert {hit["document"] for hit in hits if "live:vendor" in hit["ranks"]} == {"T-1", "T-2", "T-3"}
    (hit,) = engine.search("releases", where="state=closed", caller=Caller("kit"))["results"]
    assert hit["ranks"]["live:vendor"] == 1


def test_live_results_are_fused_fetched_and_explained(configured, vendor, handbook, tmp_path, index):
    engine = configured(sources={"book": {"path": handbook}, "vendor": vendor | {"readers": ["group:eng"]}})
    engine.ingest()
    assert (by_keyword(engine, "releases"), asked(tmp_path)) == (["ops/deploy.md"], [])
    both = {"sources": ["book", "vendor"]}
    hits = {hit["document"]: hit for hit in engine.search("releases", limit=10, **both)["results"]}
    assert {name: hit["ranks"]["live:vendor"] for name, hit in hits.items() if "live:vendor" in hit["ranks"]} == {
        "T-1": 1,
        "ops/deploy.md": 2,
        "T-3": 3,
    }
    assert "T-2" not in hits and "also_in" not in hits["ops/deploy.md"]
    assert (set(list(hits)[:2]), hits["T-1"]["ranks"].keys()) == (
        {"T-1", "ops/deploy.md"},
        {"keyword", "vector", "live:vendor"},
    )
    for options in ({}, {"fusion": "rrf"}, {"fusion": "convex"}, {"mode": "keyword"}):
        reply = engine.explain_ranking("releases", "T-3", limit=1, **both, **options)
        assert all(
            sum(p["contribution"] for p in hit["parts"]) == pytest.approx(hit["score"], abs=1e-5)
            for hit in reply["results"]
        )
        assert ("live:vendor", 3) in [(part["name"], part["rank"]) for part in reply["target"]["parts"]]
    assert by_keyword(engine, "releases", where="state=open", **both) == ["T-1"]

    (hit,) = engine.search("freeze", sources="vendor")["results"]
    assert hit["text"] == "The freeze ends in January."
    fetched = whyrank_json("fetch", hits["T-1"]["id"], "--index", index, "--config", tmp_path / "whyrank.toml")
    assert "No releases in December." in fetched["text"]
    assert (by_keyword(engine, "december soup"), engine.status()["documents"]) == ([], 5)
    assert "was not asked" in engine.explain_ranking("soup", "T-3")["summary"]

    before = asked(tmp_path)
    with pytest.raises(NotFoundError, match="Unknown source vendor"):
        engine.search("freeze", sources="vendor", caller=Caller("kit"))
    with pytest.raises(InvalidInputError, match="only asked live"):
        engine.ingest(sync="vendor")
    assert asked(tmp_path) == before
    assert by_keyword(engine, "freeze", sources="vendor", caller=Caller("kit", ("eng",))) == ["T-1"]

    catalog_rows(index, "UPDATE documents SET version = '1' WHERE key LIKE 'T-%'")
    assert len(by_keyword(engine, "plain", sources="vendor")) == 2
    with pytest.raises(NotFoundError):
        engine.fetch("T-1")


def test_an_idle_server_removes_old_results(configured, vendor, index, monkeypatch):
    monkeypatch.setattr(scheduling, "TIDY_SECONDS", 0)
    (engine := configured(sources={"vendor": vendor})).start_serving()
    assert by_keyword(engine, "freeze", sources="vendor") == ["T-1"]
    catalog_rows(index, "UPDATE documents SET version = '1'")
    wait_until(lambda: not catalog_rows(index, "SELECT * FROM passages"))


def test_a_failing_or_slow_server_costs_only_its_own_list(configured, vendor, handbook):
    before = set(psutil.Process().children())
    engine = configured(sources={"book": {"path": handbook}, "vendor": vendor | {"live": True}}, deadline="3s")
    engine.ingest()
    wait_until(lambda: "T-1" in by_keyword(engine, "releases"))
    for word, cause in (
        ("expired", "The token *** has expired."),
        ("crash", "losed"),
        ("stall", "within the deadline of 3 s."),
    ):
        reply = engine.search(f"tomatoes {word}")
        (note,) = reply["notes"]
        assert note.startswith("The live search of vendor is missing from this answer.") and cause in note
        assert reply["results"][0]["document"] == "kitchen.txt"
    engine.close()
    wait_until(lambda: not [c for c in set(psutil.Process().children()) - before if c.status() != psutil.STATUS_ZOMBIE])


def test_a_server_is_reached_over_http_and_checked(configured, vendor, tmp_path, start_site):
    (port,) = free_ports(1)
    remote = {key: vendor[key] for key in ("type", "tool", "query_argument")} | {"url": f"http://127.0.0.1:{port}/mcp"}
    locked = start_site(tmp_path)
    locked.RequestHandlerClass.func.do_POST = lambda handler: handler.reply(401)

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        [*vendor["command"], str(port)], cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(listens)
            engine = configured(remote | {"live": True})
            assert by_keyword(engine, "freeze") == ["T-1"]
            server.kill()
            server.wait()
            server = subprocess.Popen(server.args, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            wait_until(listens)
            assert by_keyword(engine, "freeze") == ["T-1"]
            changes = [{}, {"tool": "search"}, {"query_argument": "q"}, {"url": locked.url}]
            sources = {f"s{at}": remote | change for at, change in enumerate(changes)}
            reply = check(config_file(tmp_path, sources | {"absent": vendor | {"command": "no-such-program"}}))
        finally:
            server.kill()
            server.wait()
    assert [source["detail"] for source in reply["sources"]] == [
        "It offers the tool find.",
        "The key tool must name one of the server's tools: find.",
        "The key query_argument must name one of the tool's arguments: words.",
        "It refuses the credentials (HTTP 401). They may have expired.",
        "Cannot reach no-such-program: No such file or directory.",
    ]


def test_a_second_whyrank_adds_its_documents_and_repeats_none(configured, handbook, tmp_path):
    theirs = write_files(tmp_path / "theirs", {"returns.md": "Returned goods are refunded by bank transfer."})
    with Engine(tmp_path / "other", model=MODEL) as other:
        other.ingest([theirs, handbook / "billing"])
    env = {name: value for name, value in os.environ.items() if name.startswith(("WHYRANK_", "XDG_"))}
    second = {"type": "mcp", "command": [*WHYRANK, "serve", "--index", "other"], "env": env, "live": True}
    engine = configured(sources={"book": {"path": handbook}, "team": second})
    engine.ingest()
    hits = engine.search("refunds", limit=20)["results"]
    live = {(hit["source"], hit["document"]) for hit in hits if "live:team" in hit["ranks"]}
    assert {("team", "returns.md"), ("book", "billing/refunds.md")} <= live
    assert [hit["document"] for hit in hits if hit["source"] == "team"] == ["returns.md"]


@pytest.mark.slow
def test_a_third_partys_server_needs_only_a_config(configured, tmp_path):
    entity = {"type": "entity", "name": "Mixer", "entityType": "machine", "observations": ["Jams on walnuts"]}
    memory = write_files(tmp_path, {"memory.jsonl": json.dumps(entity)}) / "memory.jsonl"
    subprocess.run(
        [program("npm", "Node.js"), "install", "--silent", "--prefix", tmp_path, "@modelcontextprotocol/server-memory"],
        check=True,
    )
    settings = {"type": "mcp", "command": "node_modules/.bin/mcp-server-memory", "tool": "search_nodes", "live": True}
    engine = configured(settings | {"env": {"MEMORY_FILE_PATH": memory}})
    (hit,) = engine.search("walnuts")["results"]
    assert (hit["title"], hit["ranks"]["live:notes"], "Jams on walnuts" in hit["text"]) == ("Mixer", 1, True)
    assert engine.search("zeppelin")["results"] == []
