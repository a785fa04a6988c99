"""A small index to keep of each format. Run this after raising the format, and commit the archive."""

import shutil
import tempfile
from pathlib import Path

from support import MODEL
from whyrank.access import OWNER, Caller
from whyrank.engine import Engine
from whyrank.stores.migrations import FORMAT

ARCHIVES = Path(__file__).with_name("indexes")
MEMBERS = ["kit"]
DOCUMENTS = [
    {"id": "ferry.md", "text": "# Ferry\n\nThe boat leaves at dawn.\n\n## Fares\n\nChildren sail free."},
    {"id": "suppe", "text": "Die Suppe köchelt eine Stunde, dann kommen die Nudeln dazu.", "metadata": {"minutes": 60}},
    {"id": "prefs.py", "text": "def load_user_prefs(path):\n    return path.read_text()\n", "readers": ["user:kit"]},
    {"id": "plan", "text": "明天讨论部署方案", "title": "Rollout", "url": "https://example.org/plan"},
]
QUERIES = ["Children sail free", "Nudeln köcheln", "load_user_prefs", "部署"]


def fill(engine, with_tokens=True):
    for name in MEMBERS if with_tokens else ():
        engine.tokens.add(name)
    return engine.ingest(documents=DOCUMENTS)


def answers(engine):
    best = [
        [(hit["id"], hit["title"], hit["text"]) for hit in engine.search(query, limit=1, **options)["results"]]
        for query in QUERIES
        for options in ({"mode": "keyword"}, {"mode": "vector"}, {"caller": Caller("kit")}, {"where": "minutes>30"})
    ]
    return best, [engine.fetch(document["id"], caller=OWNER) for document in DOCUMENTS]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with Engine(Path(scratch, "index"), model=MODEL) as engine:
            fill(engine)
        with Engine(Path(scratch, "index")) as engine:
            engine.snapshot(Path(scratch, "copy"))
        shutil.make_archive(str(ARCHIVES / f"format-{FORMAT}"), "zip", Path(scratch, "copy"))
