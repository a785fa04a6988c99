"""Whatever was done to an index, it holds what a fresh build of the outcome holds."""

import shutil
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from support import MODEL, prose, write_files
from whyrank.access import OWNER, Caller
from whyrank.engine import Engine
from whyrank.indexing.erasure import erase_all_traces

EVERYTHING = {"limit": 100, "per_document": 100, "max_tokens": 20_000}
CALLERS = [OWNER, Caller("kit"), Caller("sam", ("eng",))]
NAMES = st.sampled_from(["a.md", "b.md", "c.txt", "sub/d.md"])
# Few texts, so that copies, moves and returns to an earlier text are common.
TEXTS = st.lists(st.integers(0, 5), min_size=1, max_size=3, unique=True).map(
    lambda seeds: "".join(f"# Zeppelin {seed}\n\n{prose(seed, 25)}\n\n" for seed in seeds)
)
READERS = st.sampled_from([None, [], ["user:kit"], ["group:eng"], ["everyone"], ["user:kit", "group:eng"]])
FIELDS = st.fixed_dictionaries(
    {}, optional={"rank": st.integers(-2, 3), "tags": st.lists(st.sampled_from(["red", "Blue", "a b"]), max_size=2)}
)
FILTERS = {
    ("rank>=1",): lambda name, fields: fields.get("rank", -9) >= 1,
    ("rank<0",): lambda name, fields: fields.get("rank", 9) < 0,
    ("rank!=2",): lambda name, fields: fields.get("rank") != 2,
    ("rank=1", "rank=-2"): lambda name, fields: fields.get("rank") in (1, -2),
    ("tags=blue", "type=md"): lambda name, fields: "Blue" in fields.get("tags", []) and name.endswith(".md"),
    ("tags!=red",): lambda name, fields: "red" not in fields.get("tags", []),
    ("tags~a b",): lambda name, fields: "a b" in fields.get("tags", []),
    ("path~sub/*",): lambda name, fields: fnmatchcase(name, "sub/*"),
}
ANCHOR = {"id": "anchor", "text": "A zeppelin.", "metadata": {"rank": 0, "tags": ["red"]}, "readers": ["everyone"]}
"""It keeps the fields known to every caller."""


def listed(engine, **options):
    """The documents with a passage among the hits, copies included."""
    hits = engine.search("zeppelin", **EVERYTHING, **options)["results"]
    assert not any("more_copies" in hit for hit in hits)
    return {(each["source"], each["document"]) for hit in hits for each in [hit, *hit.get("also_in", [])]}


def scores(engine, **options):
    hits = engine.search("zeppelin by the river 3", **EVERYTHING, **options)["results"]
    return sorted(hit["score"] for hit in hits)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.documents, self.files = Path(tempfile.mkdtemp()), {"anchor": ANCHOR}, {}
        self.folder = write_files(self.root / "files", {})
        self.engine = Engine(self.root / "index", model=MODEL)
        self.engine.ingest(self.folder, documents=[ANCHOR])

    @rule(name=NAMES, text=TEXTS, readers=READERS, fields=FIELDS)
    def put(self, name, text, readers, fields):
        self.documents[name] = {"id": name, "text": text, "readers": readers, "metadata": fields}
        self.engine.ingest(documents=[self.documents[name]])

    @precondition(lambda self: len(self.documents) > 1)
    @rule(data=st.data(), how=st.sampled_from(["forget", "empty", "readers", "fields"]))
    def change(self, data, how):
        document = self.documents.pop(name := data.draw(st.sampled_from(sorted(self.documents.keys() - {"anchor"}))))
        if how == "forget":
            self.engine.forget(name, "inline")
        elif how == "empty":
            self.engine.ingest(documents=[{"id": name, "text": ""}])
        else:
            readers = data.draw(READERS) if how == "readers" else document["readers"]
            self.put(name, document["text"], readers, data.draw(FIELDS) if how == "fields" else document["metadata"])

    @rule(files=st.dictionaries(st.sampled_from(["x.md", "sub/y.md"]), TEXTS))
    def sync(self, files):
        for name in self.files.keys() - files.keys():
            (self.folder / name).unlink()
        self.files = files
        self.engine.ingest(write_files(self.folder, files))

    @rule()
    def compact(self):
        erase_all_traces(self.engine._index)

    @rule()
    def reopen(self):
        self.engine.close()
        self.engine = Engine(self.root / "index")

    def visible(self, caller):
        held = {("files", name): {} for name in self.files if caller.is_owner}
        for name, document in self.documents.items():
            if caller.is_owner or set(document["readers"] or ()) & set(caller.principals):
                held["inline", name] = document["metadata"]
        return held

    @invariant()
    def both_lists_hold_what_each_caller_and_filter_should(self):
        for caller in CALLERS:
            for where, holds in {(): lambda name, fields: True, **FILTERS}.items():
                expected = {key for key, fields in self.visible(caller).items() if holds(key[1], fields)}
                for mode in ("keyword", "vector"):
                    assert listed(self.engine, mode=mode, where=list(where), caller=caller) == expected

    def teardown(self):
        try:
            with Engine(self.root / "fresh", model=MODEL) as fresh:
                fresh.ingest(self.folder, documents=list(self.documents.values()))
                for options in ({"mode": "vector"}, *({"mode": "keyword", "caller": caller} for caller in CALLERS[1:])):
                    assert scores(self.engine, **options) == pytest.approx(scores(fresh, **options))
                for source, name in self.visible(OWNER):
                    assert self.engine.fetch(name, source=source) == fresh.fetch(name, source=source)
        finally:
            self.engine.close()
            shutil.rmtree(self.root)


@pytest.mark.slow
@pytest.mark.parametrize("histories", [4, pytest.param(25, marks=pytest.mark.slow)])
def test_any_history_ends_as_a_fresh_build_does(histories):
    seeded = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(History, settings=settings(max_examples=histories, stateful_step_count=15, **seeded))
