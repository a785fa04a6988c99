"""How fast changes show: a database under max_age=0s, a saved file, an unchanged folder, and memory during a load.

It needs the test extra and PostgreSQL's programs, and starts its own server on loopback.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
import psutil
import psycopg

from common import header, row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import postgres
from support import WHYRANK, call, config_file, prose, served
from whyrank.engine import Engine

ROUNDS = 15


def report(name, seconds):
    row(name, f"{1000 * statistics.median(seconds):.0f}", f"{1000 * max(seconds):.0f}")


def fill(db, rows, texts):
    db.execute("CREATE TABLE tickets (id int PRIMARY KEY, body text, status text, at timestamptz DEFAULT now())")
    with db.cursor().copy("COPY tickets (id, body, status) FROM STDIN") as copy:
        for number in range(rows):
            copy.write_row((number, prose(number % texts, 40), "open"))
    db.execute("CREATE INDEX ON tickets (at); ANALYZE tickets")


def memory_during_load(scratch, tickets):
    """A first search by keyword reads the source and makes no vectors, so the model's memory is not in this."""
    config = config_file(scratch / "patient", {"tickets": tickets}, deadline="1h")
    command = [*WHYRANK, "search", "anchor", "--mode=keyword", "--index", scratch / "index", "--config", config]
    started, sizes = time.monotonic(), {}
    with (
        Engine(scratch / "index", config=config) as engine,
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as load,
    ):
        while load.poll() is None and not (source := engine.sources()[0])["last_sync"]:
            sizes[source["documents"] // 10_000] = psutil.Process(load.pid).memory_info().rss // 10**6
            time.sleep(0.5)
        print(f"Read in {time.monotonic() - started:.0f} s. Resident MB by 10,000 rows: {list(sizes.values())}")


async def database(scratch, config, db):
    times = {"no change": [], "insert": [], "update": [], "delete": []}
    async with served("--index", scratch / "index", "--config", config) as client:
        await call(client, "search", query="anchor", mode="vector")
        await anyio.sleep(5)  # For the server's own first sync.
        for turn in range(ROUNDS):
            id_, word = 10**6 + turn, f"zeppelin{turn}x"
            for change, statement, expected in (
                ("no change", "SELECT 1", None),
                ("insert", f"INSERT INTO tickets (id, body) VALUES ({id_}, 'A {word} landed.')", "landed."),
                ("update", f"UPDATE tickets SET body = 'A {word} left.', at = now() WHERE id = {id_}", "left."),
                ("delete", f"DELETE FROM tickets WHERE id = {id_}", None),
            ):
                db.execute(statement)
                started = time.perf_counter()
                reply = await call(client, "search", query=f"{word} near the harbor", max_age="0s")
                times[change].append(time.perf_counter() - started)
                texts = [hit["text"].split()[-1] for hit in reply["results"] if word in hit["text"]]
                assert texts == [expected] * bool(expected), (change, reply)
                await anyio.sleep(0.1)
    for change, seconds in times.items():
        report(f"Search with `max_age=0s` after: {change}", seconds)


async def folder(scratch, files, model):
    root, flags = scratch / "files", ["--index", scratch / "folder-index", *(["--model", model] if model else [])]
    for number in range(files):
        (root / str(number % 500)).mkdir(parents=True, exist_ok=True)
        (root / str(number % 500) / f"{number}.md").write_text(prose(number % 100, 40))
    subprocess.run([*WHYRANK, "ingest", root, *flags], check=True, stdout=subprocess.DEVNULL)
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        assert f"{files:,} unchanged" in subprocess.check_output([*WHYRANK, "ingest", root, *flags], text=True)
        seconds.append(time.perf_counter() - started)
    report(f"`whyrank ingest` on {files:,} unchanged files", seconds)
    seconds = []
    async with served(root, *flags) as client:
        await call(client, "ingest")
        await anyio.sleep(5)
        for turn in range(ROUNDS):
            (root / str(random.randrange(500)) / f"new{turn}.html").write_text(f"<p>A zeppelin{turn}x.")
            started = time.perf_counter()
            while not (
                await call(client, "search", query=f'"zeppelin{turn}x"', mode="keyword", where=f"path~*new{turn}.*")
            )["results"]:
                await anyio.sleep(0.02)
            seconds.append(time.perf_counter() - started)
    report("A file saved among them, until a search finds it", seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--texts", type=int, default=100_000, help="distinct texts among the rows; fewer embed sooner")
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--readers", action="store_true", help="give the table a readers_column")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, postgres() as url, psycopg.connect(url, autocommit=True) as db:
        scratch = Path(name)
        fill(db, arguments.rows, arguments.texts)
        tickets = {"type": "sql", "url": url, "query": "select * from tickets", "text": "body", "cursor": "at"}
        tickets |= {"readers_column": "status"} if arguments.readers else {}
        config = config_file(scratch, {"tickets": tickets})
        memory_during_load(scratch, tickets)
        with Engine(scratch / "index", config=config, model=arguments.model) as engine:
            engine.ingest()
        header("Through MCP, unless it is a command", "Median, ms", "Worst, ms")
        anyio.run(database, scratch, config, db)
        if arguments.files:
            anyio.run(folder, scratch, arguments.files, arguments.model)


if __name__ == "__main__":
    main()
