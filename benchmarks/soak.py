"""Three servers share one index and folder, and are searched and written to at random. The data keeps its size."""

import argparse
import random
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio
import psutil

from common import header, percentile, row
from debian_docs import Queries, copy_to
from interfaces import stdio, timed

SERVERS, FILES, NOTES, PERIODS = 3, 100, 100, 6
PAUSE_SECONDS, SAMPLE_SECONDS = 0.1, 5
WEIGHTS = {"search": 900, "explain": 20, "status": 20, "ingest": 30, "edit": 20, "delete": 8, "forget": 2}


def disk_mb(folder):
    sizes = []
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            sizes.append(file.stat().st_size)
    return sum(sizes) / 10**6


def memory_mb(server):
    """What the server and its workers have allocated, and the pages of files that they share with other servers."""
    own, workers = server.memory_info(), []
    for child in server.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            workers.append(child.memory_info())
    return {
        "Server, MB": (own.rss - own.shared) / 10**6,
        "Workers, MB": sum(each.rss - each.shared for each in workers) / 10**6,
        "Mapped files, MB": sum(each.shared for each in (own, *workers)) / 10**6,
    }


async def use(call, number, folder, texts, record):
    """Each client has notes and files of its own, so that it can check that its writes hold."""
    chance, queries = random.Random(number), Queries()
    asked = [queries.usual() for _ in range(5000)]
    while True:
        (action,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        note, word = f"{number}-{chance.randrange(NOTES)}", f"mark{chance.getrandbits(48)}"
        text = f"{word} {chance.choice(texts)}"
        if action == "search":
            record("search", await timed(call, "search", query=chance.choice(asked)))
        elif action == "explain":
            await call("explain_ranking", query=chance.choice(asked))
        elif action == "status":
            await call("status")
        elif action == "edit":
            (folder / f"{note}.md").write_text(text, "utf-8")
        elif action == "delete":
            (folder / f"{note}.md").unlink(missing_ok=True)
        else:
            record("ingest", await timed(call, "ingest", documents=[{"id": note, "text": text}]))
            if action == "forget":
                await call("forget", id=note)
        if action in ("ingest", "forget", "edit"):
            if action == "edit":  # A search would wait for it only until its deadline.
                await call("ingest", paths=[str(folder / f"{note}.md")])
            hits = (await call("search", query=word, mode="keyword"))["results"]
            assert any(word in hit["text"] for hit in hits) == (action != "forget"), (action, hits)
        await anyio.sleep(chance.expovariate(1 / PAUSE_SECONDS))


async def main(arguments):
    folder, index, queries = copy_to(arguments.folder / "docs", FILES), arguments.folder / "index", Queries()
    texts, seen = [queries.pasted()[:800] for _ in range(500)], defaultdict(list)
    notes = {f"{number}-{n}": random.Random(n).choice(texts) for number in range(SERVERS) for n in range(NOTES)}
    for name, text in notes.items():
        (folder / f"{name}.md").write_text(f"{name} {text}", "utf-8")
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(stdio([folder], index, arguments.model)) for _ in range(SERVERS)]
        await servers[0].call("ingest", documents=[{"id": id_, "text": text} for id_, text in notes.items()], wait=500)
        await servers[0].call("ingest", wait=500)
        tasks = await stack.enter_async_context(anyio.create_task_group())
        for number, server in enumerate(servers):
            tasks.start_soon(use, server.call, number, folder, texts, lambda name, ms: seen[name].append(ms))
        sampled = [*memory_mb(servers[0].process), "Open files", "Disk, MB"]
        header("Until minute", "Searches", "p50, ms", "p95, ms", "Ingest p50, ms", *sampled)
        for period in range(1, PERIODS + 1):
            end = time.monotonic() + 60 * arguments.minutes / PERIODS
            while time.monotonic() < end:
                await anyio.sleep(SAMPLE_SECONDS)
                for process in (server.process for server in servers):
                    for name, value in (memory_mb(process) | {"Open files": process.num_fds()}).items():
                        seen[name].append(value)
                seen["Disk, MB"].append(disk_mb(index))
            medians = (f"{statistics.median(seen[name]):.0f}" for name in ("ingest", *sampled))
            searches = seen["search"]
            minute = f"{period * arguments.minutes / PERIODS:g}"
            row(minute, len(searches), percentile(searches, 50), percentile(searches, 95), *medians)
            seen.clear()
        tasks.cancel_scope.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="a new one")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--model")
    anyio.run(main, parser.parse_args())
