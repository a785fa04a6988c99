"""Writes to an index on a small disk, given as the argument, with ever more room, so that each step meets its end."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from support import MODEL, found, inline, prose
from whyrank.engine import Engine
from whyrank.errors import StorageError

EVERYTHING = {"limit": 100, "max_tokens": 20_000}


def attempt(engine, turn):
    """The error, if there is one."""
    try:
        if turn % 3 == 2:
            engine.ingest(documents=inline({"scrap": prose(turn, 30)}), source="scraps")
            engine.forget(source="scraps")
        return engine.ingest(documents=inline({f"d{turn}": f"zeppelin {prose(turn, 150)}"})).get("error")
    except StorageError as error:
        return str(error)


def main(disk):
    ballast, acknowledged, errors = disk / "ballast", {"first"}, set()
    with Engine(disk / "index", model=MODEL) as engine:
        engine.ingest(documents=inline({"first": "A zeppelin."}))
        for turn in range(60):
            with suppress(OSError):
                ballast.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - turn * 8192)))
            if error := attempt(engine, turn):
                errors.add(error)
            else:
                acknowledged.add(f"d{turn}")
            assert acknowledged <= set(found(engine, "zeppelin", **EVERYTHING))
            ballast.unlink()
            assert engine.ingest()["state"] == "done"
        assert all(job["state"] != "running" for job in engine.status()["jobs"])
    with Engine(disk / "index") as engine:
        lists = [
            set(found(engine, "zeppelin", mode=mode, sources="inline", **EVERYTHING)) for mode in ("keyword", "vector")
        ]
    print(f"{len(acknowledged)} writes were acknowledged. The others said:", *errors, sep="\n")
    assert lists[0] == lists[1] >= acknowledged and 1 < len(acknowledged) < 60
    assert all("disk is full" in error or "No space left" in error for error in errors)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
