"""Kills a writer at random moments, and checks the index after each. Usage: python tests/kills.py [COUNT [SEED]]"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import lancedb

from support import MODEL, OTHER_MODEL, catalog_rows, inline, prose, write_files
from whyrank.engine import Engine

WORKS = ("ingest", "sync", "compaction", "reindex")
DOCUMENTS, LONGEST_LIFE = 12, 1.0
EVERYTHING = {"limit": 100, "per_document": 100, "max_tokens": 20_000}


def texts(source, turn):
    return {f"{n}.txt": f"zeppelin {source} {turn} {prose(f'{source} {turn} {n}', 12)}" for n in range(DOCUMENTS)}


def write(engine, root, work, turn):
    if work == "ingest":
        assert engine.ingest(documents=inline(texts("inline", turn)))["state"] == "done"
    elif work == "sync":
        for file in write_files(root / "drafts", texts("files", turn)).iterdir():
            file.replace(root / "files" / file.name)
        assert engine.ingest(root / "files")["state"] == "done"
    elif work == "compaction":  # Forgetting rewrites both indexes.
        engine.ingest(documents=inline({"scrap": prose(turn, 9)}), source="scraps")
        engine.forget(source="scraps")
    else:
        engine.reindex((MODEL, OTHER_MODEL)[turn % 2], passage_tokens=(256, 512)[turn % 3 % 2])


def victim(root, work, first):
    with Engine(root / "index", model=None) as engine:
        engine.load_model()
        print(flush=True)
        for turn in itertools.count(first):
            write(engine, root, work, turn)
            print(turn, flush=True)


def turns_held(engine, source):
    hits = engine.search("zeppelin", mode="keyword", sources=source, **EVERYTHING)["results"]
    turns = {hit["document"]: int(hit["text"].split()[2]) for hit in hits}
    assert len(hits) == len(turns) == DOCUMENTS
    assert all(hit["text"] == texts(source, turns[hit["document"]])[hit["document"]] for hit in hits)
    return set(turns.values())


def check(root, allowed):
    """`allowed` has the turns that each source may hold: the last acknowledged, and one that was under way."""
    with Engine(root / "index") as engine:
        held = {source: turns_held(engine, source) for source in allowed}
        assert all(held[source] <= allowed[source] for source in allowed) and len(held["inline"]) == 1, (held, allowed)
        assert engine.ingest()["state"] == "done" and not engine.status()["pending_vectors"]
        hits = engine.search("zeppelin", mode="vector", sources=list(allowed), **EVERYTHING)["results"]
        assert len(hits) == 2 * DOCUMENTS
        for hit in hits:
            (best, *_) = engine.search(hit["text"], mode="vector")["results"]
            assert best["id"] == hit["id"] and best["score"] > 0.99
        assert not [note for note in engine.status()["notes"] if "damaged" in note]
        return {source: turns_held(engine, source) for source in allowed}


def run(root, count, seed):
    """Returns how many writes of each kind were acknowledged."""
    chance, acknowledged = random.Random(seed), Counter()
    (root / "files").mkdir()
    with Engine(root / "index", model=MODEL) as engine:
        for turn, work in enumerate(["ingest", "sync", "reindex", "reindex"]):
            write(engine, root, work, turn * (work == "reindex"))
    allowed = {"inline": {0}, "files": {0}}
    for kill, work in zip(range(1, count + 1), itertools.cycle(WORKS)):
        first = 1000 * kill + chance.randrange(6)
        command = [sys.executable, __file__, "victim", root, work, str(first)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(chance.random() * LONGEST_LIFE * (3 if work in WORKS[2:] else 1))  # These open LanceDB first.
            assert process.poll() is None
            process.kill()
            done = len(process.stdout.read().split())
        acknowledged[work] += done
        if source := {"ingest": "inline", "sync": "files"}.get(work):
            allowed[source] = ({first + done - 1} if done else allowed[source]) | {first + done}
        allowed = check(root, allowed)
    with Engine(root / "index") as engine:
        engine.reindex()
    (folder,) = (root / "index").glob("vectors-*")
    slots = lancedb.connect(folder).open_table("vectors").to_arrow()["slot"].to_pylist()
    assert [(slot,) for slot in sorted(slots)] == catalog_rows(root / "index", "SELECT slot FROM passages ORDER BY 1")
    assert catalog_rows(root / "index", "PRAGMA integrity_check") == [("ok",)]
    return acknowledged


def main(count=200, seed=0):
    with tempfile.TemporaryDirectory() as scratch:
        acknowledged = run(Path(scratch), count, seed)
    print(f"{count} kills lost none of these acknowledged writes: {dict(acknowledged)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["victim"]:
        victim(Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
    else:
        main(*map(int, sys.argv[1:]))
