"""Helpers that the tests share. Models, stores, servers and clients are all real."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path
from sqlite3 import connect

from mcp import Client, StdioServerParameters

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
OTHER_MODEL = "ibm-granite/granite-embedding-30m-english"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WHYRANK = [sys.executable, "-m", "whyrank"]
WORDS = """anchor barley candle dolphin ember falcon garden harbor island jungle kettle lantern meadow nectar orchard
pepper quartz river saddle timber umbrella violet walnut yarrow zephyr copper desert engine forest glacier""".split()  # noqa: SIM905


def write_files(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def config_file(folder, sources, **top):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {toml(inner)}" for key, inner in value.items()) + "}"
        return json.dumps(value, default=str)

    settings = {"deadline": "60s", **top, "sources": sources}  # No test should depend on the machine's speed.
    lines = [f"{key} = {toml(value)}\n" for key, value in settings.items()]
    return write_files(folder, {"whyrank.toml": "".join(lines)}) / "whyrank.toml"


def counts(job):
    assert job["state"] == "done", job
    return job["added"], job["updated"], job["unchanged"], job["removed"]


def reasons(job):
    return {skipped["document"]: skipped["reason"] for skipped in job["skipped"]}


def indexed(index):
    return sorted(key for (key,) in catalog_rows(index, "SELECT key FROM documents"))


def stored_bytes(index):
    return b"".join(file.read_bytes() for file in index.rglob("*") if file.is_file() and file.parent.name != "locks")


def inline(texts):
    return [{"id": id_, "text": text} for id_, text in texts.items()]


def prose(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words)) + "."


def found(engine, query, **options):
    return [hit["document"] for hit in engine.search(query, **options)["results"]]


def by_keyword(engine, query, **options):
    return found(engine, query, mode="keyword", **options)


def catalog_rows(index, query):
    with closing(connect(index / "catalog.sqlite", timeout=30)) as db, db:
        return db.execute(query).fetchall()


def wait_until(condition, seconds=180):
    """For changes made by another thread or process, which offer no event to wait on."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "The condition never held."
        time.sleep(0.02)
    return result


def whyrank(*words, **options):
    command = [*WHYRANK, *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)


def whyrank_json(*words, **options):
    done = whyrank(*words, "--json", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@asynccontextmanager
async def served(*words, env=None, **options):
    server = StdioServerParameters(
        command=WHYRANK[0], args=[*WHYRANK[1:], "serve", *map(str, words)], env=os.environ | (env or {})
    )
    async with Client(server, **options) as client:
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert [json.loads(block.text) for block in result.content] == [result.structured_content]
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text
