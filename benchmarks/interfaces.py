"""The ways to call whyrank. Each yields an object with `call(tool, **arguments)`, and the process that answers."""

import json
import re
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import WHYRANK, config_file, served
from team import over_mcp
from whyrank.engine import Engine

POSITIONAL = {"search": "query", "explain_ranking": "query", "fetch": "id"}


def _flags(index, model):
    return ["--index", str(index), *(["--model", model] if model else [])]


def _through(client, process):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    return SimpleNamespace(call=call, process=process)


@asynccontextmanager
async def python(paths, index, model):
    async def call(tool, **arguments):
        return getattr(engine, tool)(**arguments)

    with Engine(index, paths=paths, model=model) as engine:
        yield SimpleNamespace(call=call, process=None)


@asynccontextmanager
async def stdio(paths, index, model):
    async with served(*paths, *_flags(index, model), read_timeout_seconds=600) as client:
        await client.list_tools()
        yield _through(client, max(psutil.Process().children(), key=psutil.Process.create_time))


@asynccontextmanager
async def http(paths, index, model):
    """As a reader who may see everything."""
    config = config_file(index.parent / "http", {}, http={"requests_a_minute": 10**6})
    with Engine(index, check_model=False) as engine:
        token = engine.tokens.add(f"bench{time.time_ns()}", [], write=True)
    command = [*WHYRANK, "serve", *paths, "--http", "0", "--readers", "everyone", "--config", config]
    with psutil.Popen([*command, *_flags(index, model)], stderr=subprocess.PIPE, text=True) as server:
        try:
            async with over_mcp(re.search(r"(http://\S+)/mcp", server.stderr.readline())[1], token) as client:
                yield _through(client, server)
        finally:
            server.terminate()


@asynccontextmanager
async def command_line(paths, index, model):
    """A process for each call, timed to its end."""

    async def call(tool, documents=None, **arguments):
        words = [tool.removesuffix("_ranking"), *_flags(index, model), "--json"]
        last = [arguments.pop(name) for name in (POSITIONAL.get(tool), "target") if name in arguments]
        for name, value in arguments.items():
            for each in value if isinstance(value, list) else [value]:
                words.append(f"--{name.replace('_', '-')}" + ("" if each is True else f"={each}"))
        if documents:
            words += ["--documents", "-"]
        elif tool in ("search", "ingest"):
            last += paths
        else:
            words += [f"--in={path}" for path in paths]
        given = json.dumps(documents).encode()
        return json.loads(
            subprocess.check_output([*WHYRANK, *words, *["--"] * bool(last), *map(str, last)], input=given)
        )

    yield SimpleNamespace(call=call, process=None)


INTERFACES = {"Python": python, "MCP, stdio": stdio, "MCP, HTTP": http, "Command line": command_line}


async def timed(call, *given, **arguments):
    """In milliseconds."""
    started = time.perf_counter()
    await call(*given, **arguments)
    return 1000 * (time.perf_counter() - started)


def resident_mb(process):
    resident = process.memory_info().rss
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            resident += child.memory_info().rss
    return resident // 10**6
