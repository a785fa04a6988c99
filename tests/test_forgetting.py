"""Forgotten means gone from the files, in any form from which it could be read back."""

import os
import random
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from unittest.mock import Mock

import numpy as np
import pytest
import tantivy

import worlds
from support import by_keyword, catalog_rows, counts, found, inline, prose, stored_bytes, wait_until
from whyrank.errors import NotFoundError, StorageError
from whyrank.indexing import erasure
from whyrank.stores import catalog
from whyrank.stores.vector_copy import VectorCopy

SECRET, EARLIER = "The launch code is xylophon77.", "The first code was marimba42."


def terms(index):
    """Deleted ones too, which a search passes over."""
    searcher = tantivy.Index.open(str(index / "keywords")).searcher()
    segments = {file.stem for file in (index / "keywords").glob("*.term")}
    assert len(segments) == searcher.num_segments
    return {word for word in ("xylophon", "marimba", "walnut") if searcher.doc_freq("terms", word)}


def forms_of_the_vector(index, key):
    ((slot,),) = catalog_rows(index, f"SELECT slot FROM passages, documents d WHERE d.id = document AND key = '{key}'")
    matrix = VectorCopy(index / "vectors-1", 384).matrix()
    return [matrix.rows([slot]).tobytes()[:64], np.asarray(matrix.upper[slot]).tobytes()[:64]]


def unpacked_objects(index):
    with suppress(zlib.error):
        return b"".join(zlib.decompress(file.read_bytes()) for file in index.glob("source-*/objects/??/*"))


@pytest.fixture
def crowded(engine, index):
    """The secret is too small a share for any merge or compaction to take it away by chance."""
    engine.ingest(documents=inline({f"d{n}": f"walnut {prose(n, 8)}" for n in range(60)} | {"secret": EARLIER}))
    engine.ingest(documents=inline({f"e{n}": prose(-n, 8) for n in range(60)} | {"secret": SECRET}))
    wait_until(lambda: not catalog_rows(index, "SELECT * FROM unfiled"))
    traces = [b"launch code", *forms_of_the_vector(index, "secret")]
    assert terms(index) == {"xylophon", "marimba", "walnut"} and all(trace in stored_bytes(index) for trace in traces)
    return [*traces, b"first code"]


def leftovers(index, traces):
    files = (file for file in index.rglob("*") if file.is_file() and file.parent.name != "locks")
    return [*terms(index) - {"walnut"}, *(file for file in files if any(each in file.read_bytes() for each in traces))]


def test_forget_leaves_no_text_term_or_vector_of_any_version(engine, open_engine, index, crowded):
    other = open_engine()
    before = sorted(by_keyword(other, "walnut", limit=100, max_tokens=20_000))
    assert engine.forget("secret") == {"removed": 1, "notes": []} and not leftovers(index, crowded)
    assert sorted(by_keyword(other, "walnut", limit=100, max_tokens=20_000)) == before
    engine.ingest(documents=inline({"next": "A recipe for soup."}))
    assert found(other, "cooking", mode="vector")[0] == "next"


@pytest.mark.parametrize("by", ["the next day", "a first server", "reindex"])
def test_what_was_merely_deleted_follows(engine, index, crowded, by):
    engine.ingest(documents=inline({"secret": ""}))
    mark = index / "locks" / "erased"
    if by == "reindex":
        engine.reindex()
    else:
        if by == "the next day":
            mark.write_text("0", "utf-8")
        engine.start_serving()
        if by == "the next day":
            engine.ingest(documents=inline({"next": "Soup."}))
            assert leftovers(index, crowded)
            os.utime(mark, (time.time() - erasure.SECONDS_A_DAY,) * 2)
        wait_until(lambda: mark.exists() and mark.read_text("utf-8") not in ("", "0"))
    assert not leftovers(index, crowded)


def test_the_copy_of_a_repository_goes_and_stays_away(configured, index, tmp_path):
    world = worlds.Git(tmp_path, is_remote=True)
    world.put(1, SECRET)
    world.put(2, "walnut")
    (engine := configured(world.settings)).ingest()
    assert b"launch code" in unpacked_objects(index)
    engine.forget(world.id(1))
    assert not list(index.glob("source-*")) and counts(engine.ingest()) == (0, 0, 1, 0)
    world.put(3, "zeppelin")
    world.delete(2)
    assert counts(engine.ingest()) == (1, 0, 0, 1) and not list(index.glob("source-*"))
    assert engine.ingest(sync="notes", ids=world.id(1))["added"] == 1


def test_forget_says_if_a_reader_would_not_let_go(engine, index, monkeypatch):
    monkeypatch.setattr(catalog, "CHECKPOINT_TRIES", 3)
    engine.ingest(documents=inline({"secret": "walnut"}))
    with closing(sqlite3.connect(index / "catalog.sqlite", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM passages").fetchall()
        assert "still reading" in engine.forget("secret")["notes"][0]


def test_no_row_that_moved_between_the_catalogs_pages_leaves_a_copy(engine, index):
    chance = random.Random(0)
    for _ in range(10):
        for source in ("kept", "secrets"):
            notes = {
                key: f"{chance.random()} " + f"{source}7 " * chance.randrange(1, 60)
                for key in chance.sample(range(999), 150)
            }
            documents = [{"id": f"{key}", "text": "Walnut.", "metadata": {"note": note}} for key, note in notes.items()]
            engine.ingest(documents=documents, source=source)
    engine.forget(source="secrets")
    assert b"kept7" in stored_bytes(index) and b"secrets7" not in stored_bytes(index)


@pytest.mark.parametrize("by", ["asking again", "a server"])
def test_a_forget_that_was_cut_short_is_finished(engine, index, crowded, monkeypatch, by):
    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"not erased.*whyrank reindex"):
        patch.setattr(erasure, "drop_dead_terms", Mock(side_effect=StorageError("The disk is full.")))
        engine.forget("secret")
    assert leftovers(index, crowded)
    if by == "a server":
        monkeypatch.setattr(erasure, "RETRY_SECONDS", 0.5)
        engine.start_serving()
        wait_until(lambda: not list(index.glob("locks/owed-*")))
    else:
        with pytest.raises(NotFoundError):
            engine.forget("secret")
    assert not leftovers(index, crowded)
