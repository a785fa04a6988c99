"""What permissions cost among 100,000 passages, and how a server holds up under 32 clients during a sync.

The passages are stretches of Python's docs, from Debian's python3-doc. The queries are python-questions.csv.
"""

import argparse
import csv
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import anyio
import httpx2
import psutil

from common import header, percentile, row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import PYTHON_DOCS
from support import WHYRANK, call, config_file
from team import Member, over_mcp
from whyrank.access import OWNER, Caller
from whyrank.engine import Engine

WORDS_A_PASSAGE = 30
SHARES = {"1%": "few", "50%": "half", "100%": "all"}
with (Path(__file__).parent / "python-questions.csv").open(encoding="utf-8") as file:
    QUERIES = [line["query"] for line in csv.DictReader(file)]


def stretches(number):
    """Overlapping, since the docs have too few words for more."""
    files = sorted(PYTHON_DOCS.glob("_sources/**/*.txt"))
    words = [word for file in files for word in re.findall(r"[A-Za-z][\w.']*", file.read_text("utf-8"))]
    step = (len(words) - WORDS_A_PASSAGE) // number
    return [" ".join(words[at * step : at * step + WORDS_A_PASSAGE]) for at in range(number)]


def documents(number):
    """Each names its groups and one of 500 authors."""
    return [
        {
            "id": str(at),
            "text": text,
            "readers": [f"user:{at % 500}", "group:all", *["group:half"] * (at % 2), *["group:few"] * (at % 100 == 7)],
        }
        for at, text in enumerate(stretches(number))
    ]


def timed(work):
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def costs(engine, alone):
    callers = {"Owner": OWNER} | {share: Caller("kit", (group,)) for share, group in SHARES.items()}
    times = {(name, kind): [] for name in callers for kind in ("hybrid", "keyword", "after", "status")}
    for turn, query in enumerate(QUERIES):
        names = [*callers][turn % 4 :] + [*callers][: turn % 4]  # So that none always comes first.
        for mode in ("hybrid", "keyword"):
            for name in names:
                times[name, mode].append(timed(lambda: engine.search(query, mode=mode, caller=callers[name])))  # noqa: B023
    for turn, query in enumerate(QUERIES[:5]):
        for name, caller in callers.items():
            engine.ingest(documents=[{"id": "new", "text": f"Written for {name}, {turn}."}])
            times[name, "after"].append(timed(lambda: engine.search(query, caller=caller)))  # noqa: B023
            times[name, "status"].append(timed(lambda: engine.status(caller=caller)))  # noqa: B023
    header("Sees", "Hybrid p50, ms", "p95", "Keyword p50", "First search after a write", "`status`")
    for name in callers:
        others = (f"{statistics.median(times[name, kind]):.1f}" for kind in ("keyword", "after", "status"))
        row(name, percentile(times[name, "hybrid"], 50), percentile(times[name, "hybrid"], 95), *others)
    for mode in ("hybrid", "keyword", "vector"):
        same = sum(
            engine.search(query, mode=mode, limit=10, caller=callers["1%"])["results"]
            == alone.search(query, mode=mode, limit=10, caller=callers["1%"])["results"]
            for query in QUERIES
        )
        print(f"{mode}: the top 10 are those of an index of the 1% alone for {same} of {len(QUERIES)} queries.")


async def load(url, tokens, seconds):
    times, errors = [], []

    async def client(number, token):
        async with over_mcp(url, token) as session:
            for turn in count(3 * number):
                if (started := time.perf_counter()) > end:
                    return
                try:
                    assert (await call(session, "search", query=QUERIES[turn % len(QUERIES)]))["results"]
                    times.append(1000 * (time.perf_counter() - started))
                except Exception as error:
                    errors.append(error)

    end = time.perf_counter() + seconds
    async with anyio.create_task_group() as tasks:
        for number, token in enumerate(tokens):
            tasks.start_soon(client, number, token)
    return f"{len(times) / seconds:.0f}", percentile(times, 50), percentile(times, 95), len(errors), *errors[:1]


def under_load(folder, scratch, arguments):
    """The sync is a table's first, and its vectors take longer than the run."""
    table = {"type": "sql", "url": f"sqlite:///{scratch}/rows.db", "query": "select * from rows", "text": "body"}
    config = config_file(
        scratch, {"rows": table | {"every": "1s", "readers": ["group:half"]}}, http={"requests_a_minute": 10**6}
    )
    with closing(sqlite3.connect(scratch / "rows.db")) as db, Engine(folder, config=config) as engine:
        db.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, body)")
        groups = list(SHARES.values())
        tokens = [engine.tokens.add(f"client{at}", groups[at % 3]) for at in range(arguments.clients)]
        command = [*WHYRANK, "serve", "--http", "0", "--index", folder, "--config", config]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"(http://\S+)/mcp", server.stderr.readline())[1]
                with httpx2.Client(base_url=url, timeout=120) as http:
                    few = Member(http, tokens[0])
                    few.call("search", query="ready", mode="vector")
                    time.sleep(5)  # For the upkeep that a server starts with.
                    header("Clients", "Searches a second", "p50, ms", "p95, ms", "Errors")
                    times = [timed(lambda: few.call("search", query=query)) for query in QUERIES]  # noqa: B023
                    row(
                        "1, JSON",
                        f"{1000 / statistics.mean(times):.0f}",
                        percentile(times, 50),
                        percentile(times, 95),
                        0,
                    )
                row("1, MCP", *anyio.run(load, url, tokens[:1], 5))
                row(f"{len(tokens)}, MCP", *anyio.run(load, url, tokens, arguments.seconds / 3))
                with db:
                    db.executemany(
                        "INSERT INTO rows (body) VALUES (?)", [(f"Row: {text}",) for text in stretches(60_000)]
                    )
                row(f"{len(tokens)}, MCP, during a sync", *anyio.run(load, url, tokens, arguments.seconds))
                status, resident = engine.status(), psutil.Process(server.pid).memory_info().rss // 10**6
                read = next(source["documents"] for source in status["sources"] if source["name"] == "rows")
                print(f"{read:,} rows read, {status['pending_vectors']:,} vectors pending, {resident} MB resident.")
            finally:
                server.terminate()
                print(server.stderr.read().partition("Readers of rows: group:half\n")[2], end="")
                for at in range(arguments.clients):
                    engine.tokens.revoke(f"client{at}")
                engine.forget(source="rows")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the two indexes, which a later run uses again")
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=60, help="of load during the sync; 0 for none")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    every, folder = documents(arguments.passages), arguments.folder
    with (
        Engine(folder / "all", model=arguments.model) as engine,
        Engine(folder / "few", model=arguments.model) as alone,
    ):
        if not engine.sources():
            for start in range(0, len(every), 10_000):
                engine.ingest(documents=every[start : start + 10_000])
            alone.ingest(documents=[document for document in every if "group:few" in document["readers"]])
        engine.search("ready")
        costs(engine, alone)
    if arguments.seconds:
        with tempfile.TemporaryDirectory() as scratch:
            under_load(folder / "all", Path(scratch), arguments)


if __name__ == "__main__":
    main()
