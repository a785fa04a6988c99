"""Times every feature through each interface, on 25 and on 5,000 files, and then as the index grows."""

import argparse
import shutil
import statistics
import time
from pathlib import Path

import anyio

import breakdown
import scale
from common import header, percentile, row
from debian_docs import Queries, copy_to
from interfaces import INTERFACES, resident_mb, stdio, timed
from whyrank.engine import Engine
from whyrank.replies import to_json

PARTS = ("small", "large", "breakdown", "scale")
SEARCHES = {
    "Hybrid search": {},
    "Keyword search": {"mode": "keyword"},
    "Vector search": {"mode": "vector"},
    "Search with a filter": {"where": ["path~linux/**"]},
    "Search with `max_age=0s`": {"max_age": "0s"},
}
SECONDS_A_FEATURE, FEWEST_CALLS, MOST_CALLS = 1.5, 3, 100
PAUSE_SECONDS, SECONDS_DURING_INGEST = 0.05, 40


async def all_embedded(caller):
    while True:
        status = await caller.call("status")
        if status["sources"][0]["last_sync"] and not status["pending_vectors"]:
            return status
        await anyio.sleep(0.05 + status["pending_vectors"] / 5000)


async def median_of(call, tool, arguments):
    times = []
    while len(times) < FEWEST_CALLS or (sum(times) < 1000 * SECONDS_A_FEATURE and len(times) < MOST_CALLS):
        times.append(await timed(call, tool, **arguments()))
    return statistics.median(times)


async def features(name, folder, index, model, queries):
    times, started = {}, time.perf_counter()
    async with INTERFACES[name]([folder], index, model) as caller:
        await caller.call("search", query=queries.usual(), mode="keyword")
        times["Start to the first answer by keyword"] = 1000 * (time.perf_counter() - started)
    started = time.perf_counter()
    async with INTERFACES[name]([folder], index, model) as caller:
        call = caller.call
        hits = (await call("search", query=queries.usual(), mode="vector", limit=100, max_tokens=20_000))["results"]
        times["Start to the first answer by vector"] = 1000 * (time.perf_counter() - started)
        await anyio.sleep(2 if caller.process else 0)  # A server begins by syncing its folders.
        for feature, options in SEARCHES.items():
            times[feature] = await median_of(
                call, "search", lambda options=options: {"query": queries.usual(), **options}
            )
        others = {
            "Search for 4,000 pasted characters": ("search", lambda: {"query": queries.pasted()}),
            "Explain": ("explain_ranking", lambda: {"query": queries.usual()}),
            "Explain a miss": ("explain_ranking", lambda: {"query": queries.usual(), "target": hits[-1]["id"]}),
            "Fetch": ("fetch", lambda: {"id": (hits.insert(0, hits.pop()) or hits[0])["id"]}),
            "Status": ("status", dict),
            "Ingest one document": ("ingest", lambda: {"documents": [{"id": "note", "text": queries.pasted()[:800]}]}),
        } | ({} if name == "MCP, HTTP" else {"Repeated sync": ("ingest", dict)})
        for feature, (tool, arguments) in others.items():
            times[feature] = await median_of(call, tool, arguments)
        while "loading" in str((await call("search", query=queries.usual(), rerank=True))["notes"]):
            pass
        times["Search with `rerank`"] = await median_of(
            call, "search", lambda: {"query": queries.usual(), "rerank": True}
        )
    return times


async def first_sync(name, folder, index, model):
    shutil.rmtree(index, ignore_errors=True)
    started = time.perf_counter()
    async with INTERFACES[name]([folder], index, model) as caller:
        await (all_embedded(caller) if caller.process else caller.call("ingest"))
        return 1000 * (time.perf_counter() - started)


async def paced_searches(caller, queries, goes_on):
    times = []
    while await goes_on(len(times)):
        times.append(await timed(caller.call, "search", query=queries.usual()))
        await anyio.sleep(PAUSE_SECONDS)
    return times


async def searched_first_sync(folder, index, model, queries):
    """A server that has one document already is given all the files, and is searched meanwhile."""
    (staged := folder.with_name("staged")).exists() or folder.rename(staged)
    folder.mkdir(exist_ok=True)
    async with stdio([folder], index, model) as caller:
        await caller.call("ingest", documents=[{"id": "note", "text": queries.pasted()[:800]}])
        await anyio.sleep(3)
        for each in staged.iterdir():
            each.rename(folder / each.name)
        staged.rmdir()
        started = time.perf_counter()
        await caller.call("ingest", wait=0)

        async def is_reading(done):
            return done % 20 or (await caller.call("status"))["documents"] < 0.99 * files

        async def has_more(done):
            return done < SECONDS_DURING_INGEST / PAUSE_SECONDS / 2

        files = sum(file.is_file() for file in folder.rglob("*"))
        phases = {"Reading": await paced_searches(caller, queries, is_reading)}
        read = time.perf_counter() - started
        phases["Embedding"] = await paced_searches(caller, queries, has_more)
        most = resident_mb(caller.process)
        status = await all_embedded(caller)
        done = time.perf_counter() - started
        print(f"{status['passages']:,} passages: by keyword after {read:.0f} s, and by vector after {done:.0f} s.")
        await anyio.sleep(25)  # For the upkeep, and for the parsers to end.
        phases["Idle"] = await paced_searches(caller, queries, has_more)
        print(f"Resident: {most} MB while embedding, {resident_mb(caller.process)} MB afterwards.\n")
    header("Searches over stdio during the first sync", "p50, ms", "p95, ms")
    for phase, times in phases.items():
        row(phase, percentile(times, 50), percentile(times, 95))


async def on_files(count, arguments, queries):
    folder, model = copy_to(arguments.folder / f"files-{count}" / "docs", count), arguments.model
    index, columns = folder.with_name("index"), {name: {} for name in INTERFACES}
    print(f"\n## {count:,} files\n")
    if count > 100 and not index.exists():  # Once, since it takes minutes and is all the same work.
        await searched_first_sync(folder, index, model, queries)
    for name, column in columns.items():
        if count <= 100:
            column["Start to the end of the first sync"] = await first_sync(name, folder, index, model)
        column |= await features(name, folder, index, model, queries)
    print()
    header("Median, ms", *columns)
    for feature in columns["Python"]:
        times = [column.get(feature) for column in columns.values()]
        row(feature, *("" if ms is None else f"{ms:,.{int(ms < 100)}f}" for ms in times))
    async with stdio([folder], index, model) as caller:
        await caller.call("search", query=queries.usual(), mode="vector")
        sizes = [len(to_json(await caller.call("search", query=queries.usual()))) for _ in range(200)]
        size, resident = statistics.mean(sizes), resident_mb(caller.process)
        print(f"\nA default reply has {size:,.0f} characters. Resident: {resident} MB.")


async def main(arguments):
    queries, real = Queries(), arguments.folder / f"files-{arguments.files}" / "index"
    with Engine(arguments.folder / "models", model=arguments.model) as engine:
        engine.load_model(), engine.load_reranker()
    if "small" in arguments.only:
        await on_files(25, arguments, queries)
    if "large" in arguments.only or (arguments.only != ["small"] and not real.exists()):
        await on_files(arguments.files, arguments, queries)
    if "breakdown" in arguments.only:
        breakdown.report(real, queries)
    if "scale" in arguments.only:
        await scale.report(real, arguments.folder, arguments.passages, queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="a later run reuses its large indexes")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--passages", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--model")
    anyio.run(main, parser.parse_args())
