import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest

from support import MODEL, OTHER_MODEL, WHYRANK, by_keyword, catalog_rows, found, inline, prose, wait_until, write_files
from whyrank.errors import ClosedError, StorageError
from whyrank.indexing import backlog, rounds, vectors, writer
from whyrank.stores.keywords import KeywordIndex, KeywordRow
from whyrank.stores.vector_table import VectorTable

EVERYTHING = {"limit": 100, "max_tokens": 20_000}
WRITER = """
import sys
from whyrank.access import OWNER, Caller
from whyrank.engine import Engine
index, model, name = sys.argv[1:]
with Engine(index, model=model) as engine:
    for n in range(25):
        assert engine.ingest(documents=[{"id": f"{name}-{n}", "text": f"walnut {name} {n}"}])["state"] == "done"
"""


def table(index):
    (folder,) = index.glob("vectors-*")
    return lancedb.connect(folder).open_table("vectors")


def size_on_disk(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def queued(index, space):
    return catalog_rows(index, f"SELECT count(*) FROM vector_queue WHERE space = {space}")[0][0]


def killed_midway(index, space, total, *words):
    """Runs the command until some vectors are stored, kills it, and returns how many are left."""
    process = subprocess.Popen([*WHYRANK, *map(str, words), "--index", str(index)])
    try:
        wait_until(lambda: list(index.glob(f"vectors-{space}/lower.i8")) and 0 < queued(index, space) < total, 240)
    finally:
        process.kill()
        process.wait()
    return queued(index, space)


def test_four_processes_write_at_once_and_lose_nothing(open_engine, index):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(index), MODEL, name]) for name in "abcd"]
    assert [process.wait(240) for process in writers] == [0] * 4
    expected = sorted(f"{name}-{n}" for name in "abcd" for n in range(25))
    for mode in ("keyword", "vector"):
        assert sorted(found(open_engine(), "walnut", mode=mode, **EVERYTHING)) == expected
    # The last few may wait in the copy for the next writer. Either way each is there once.
    filed, waiting = table(index).to_arrow()["slot"].to_pylist(), catalog_rows(index, "SELECT slot FROM unfiled")
    assert len(filed + waiting) == len({*filed, *(slot for (slot,) in waiting)}) == 100
    with open_engine() as engine:
        engine.ingest(documents=inline({"last": "pepper"}))
        wait_until(lambda: not catalog_rows(index, "SELECT slot FROM unfiled"))
    assert table(index).count_rows() == 101


def test_searches_during_edits_always_find_the_untouched_documents(engine):
    engine.ingest(documents=inline({"steady": "A zeppelin."}))

    def edit():
        for n in range(30):
            engine.ingest(documents=inline({"moving": f"{prose(n, 10)} zeppelin"}))

    with ThreadPoolExecutor() as pool:
        editing = pool.submit(edit)
        while not editing.done():
            hits = engine.search("zeppelin")["results"]
            assert (hits[0]["document"], hits[0]["ranks"]) == ("steady", {"keyword": 1, "vector": 1})
        editing.result()


@pytest.mark.slow
def test_work_resumes_after_a_kill_during_ingest_and_during_reindex(open_engine, index, tmp_path):
    folder = write_files(tmp_path / "f", {f"{n}.md": f"{prose(n, 120)} mark{n}x" for n in range(300)})
    left = killed_midway(index, 1, 300, "ingest", folder, "--model", MODEL)
    engine = open_engine(model=None)
    status = engine.status()
    assert 0 < status["pending_vectors"] == left
    assert status["jobs"][0]["state"] == "failed" and "ingest again" in status["jobs"][0]["error"]
    assert by_keyword(engine, "mark7x")[0] == "7.md"
    assert engine.ingest()["state"] == "done"
    assert [job["state"] for job in engine.status()["jobs"]] == ["done"]
    before = engine.search("a walk by the river", mode="vector")

    left = killed_midway(index, 2, 300, "reindex", "--model", OTHER_MODEL)
    assert engine.search("a walk by the river", mode="vector") == before
    assert f"A reindex to {OTHER_MODEL}" in engine.status()["notes"][0]
    engine.ingest(documents=inline({"late": "A zeppelin."}))
    totals = set()
    open_engine(model=None).reindex(progress=lambda stage, done, total: totals.add(total))
    assert max(totals) == left + 1
    assert (engine.status()["model"], found(engine, "airship", mode="vector")[0]) == (OTHER_MODEL, "late")
    assert table(index).count_rows() == 301


def test_a_write_that_reached_only_the_catalog_is_finished_by_the_next_reader(engine, open_engine, monkeypatch):
    engine.ingest(documents=inline({"memo": "walnut"}))
    with monkeypatch.context() as crash:
        crash.setattr(writer, "flush_keywords", lambda index: None)
        engine.ingest(documents=inline({"memo": "pepper"}))
    assert (by_keyword(open_engine(), "walnut"), by_keyword(engine, "pepper")) == ([], ["memo"])


def test_a_failed_keyword_commit_changes_nothing(tmp_path):
    def rows():
        raise RuntimeError
        yield

    keywords = KeywordIndex(tmp_path / "keywords")
    keywords.commit([], [KeywordRow(1, 1, 1, 1, "en", ["walnut"])])
    with pytest.raises(RuntimeError):
        keywords.commit(None, rows())
    keywords.commit([], [])
    assert keywords.reader().live_passages == 1


def test_the_files_of_a_keyword_commit_that_was_killed_block_no_later_one(engine, index):
    engine.ingest(documents=inline({"a": "walnut", "b": "pepper", "c": "orchard"}))
    engine.ingest(documents=inline({"c": ""}))
    (deletions,) = (index / "keywords").glob("*.del")
    segment, stamp, _ = deletions.name.split(".")
    for later in range(1, 20):
        shutil.copy(deletions, deletions.with_name(f"{segment}.{int(stamp) + later}.del"))
    assert engine.ingest(documents=inline({"a": "zeppelin"}))["state"] == "done"
    assert sorted(by_keyword(engine, "zeppelin pepper")) == ["a", "b"] and not by_keyword(engine, "walnut orchard")
    assert not engine.status()["notes"]


def test_a_change_of_analysis_rebuilds_the_keywords(engine, index):
    engine.ingest(documents=inline({"memo": "walnut"}))
    KeywordIndex(index / "keywords").commit(None, [])
    catalog_rows(index, "UPDATE state SET analysis = 'older'")
    assert by_keyword(engine, "walnut") == ["memo"]


def test_unchanged_text_is_never_embedded_again(engine, handbook, monkeypatch):
    engine.ingest(handbook)
    stored, put = [], rounds.store_vectors
    monkeypatch.setattr(rounds, "store_vectors", lambda *given: stored.extend(given[2]) or put(*given))
    (handbook / "ops").rename(handbook / "moved")
    shutil.copy(handbook / "kitchen.txt", handbook / "copy.txt")
    with (handbook / "billing/refunds.md").open("a") as file:
        file.write("\n## Vouchers\n\nNever paid out.\n")
    assert engine.ingest(handbook)["pending_vectors"] == 0
    assert len(stored) == 1


def test_keywords_answer_while_vectors_are_pending(open_engine, handbook, monkeypatch):
    engine = open_engine(paths=handbook)
    engine.ingest()
    monkeypatch.setattr("whyrank.indexing.rounds.Rounds.embed", lambda *ignored: False)
    job = engine.ingest(documents=inline({"late": "A late invoice."}), wait=0)
    assert (job["state"], job["added"], job["pending_vectors"]) == ("running", 1, 1)
    reply = engine.explain_ranking("late invoice")
    assert reply["results"][0]["document"] == "late"
    assert reply["results"][0]["parts"][1]["name"] == "vector_pending"
    assert "Vectors are pending for 1 of 7 passages" in reply["notes"][0]
    monkeypatch.undo()
    wait_until(lambda: open_engine(paths=handbook).status(job["job"])["jobs"][0]["state"] == "done")


@pytest.mark.slow
def test_a_fresh_write_goes_ahead_of_another_engines_backlog(open_engine, tmp_path):
    busy = open_engine(paths=write_files(tmp_path / "big", {f"{n}.md": prose(n, 300) for n in range(1500)}))
    busy.ingest(wait=0)
    wait_until(lambda: (now := busy.status())["documents"] == 1500 and now["pending_vectors"] < now["passages"])
    assert open_engine().ingest(documents=inline({"memo": "walnut"}))["state"] == "done"
    left = busy.status()["pending_vectors"]
    assert left > 500
    wait_until(lambda: busy.status()["pending_vectors"] < left - 100)


@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.slow)])
def test_many_small_writes_take_little_more_room_than_one_large(open_engine, tmp_path, count):
    documents = inline({f"d{n}": prose(n, 40) for n in range(count)})
    with open_engine(tmp_path / "at-once") as engine:
        engine.ingest(documents=documents)
    with open_engine(tmp_path / "one-by-one") as engine:
        for document in documents:
            engine.ingest(documents=[document])
    assert size_on_disk(tmp_path / "one-by-one") < 2 * size_on_disk(tmp_path / "at-once")
    assert table(tmp_path / "one-by-one").stats()["fragment_stats"]["num_fragments"] <= 17


def test_a_large_deletion_gives_its_room_back(open_engine, index):
    with open_engine() as engine:
        engine.ingest(documents=inline({"memo": "walnut"}))
        engine.ingest(documents=inline({f"d{n}": prose(n, 6) for n in range(2000)}), source="bulk")
    full = size_on_disk(index)
    with open_engine() as engine:
        engine.forget(source="bulk")
        assert found(engine, "walnut") == ["memo"]
    assert size_on_disk(index) < full / 10


def test_a_large_table_gets_its_approximate_index_unasked(engine, open_engine, index, monkeypatch):
    documents = [{"id": f"d{n}", "text": prose(n, 6), "metadata": {"third": n % 3}} for n in range(1500)]
    engine.ingest(documents=documents[:-1])
    asked = [
        {"query": prose(-n, 3), "where": where, "mode": "vector"} for n in range(1, 9) for where in ([], "third!=0")
    ]
    monkeypatch.setattr(vectors, "SCAN_LIMIT", 500)
    engine.ingest(documents=documents[-1:])
    wait_until(lambda: catalog_rows(index, "SELECT indexed_rows FROM spaces") != [(0,)])
    assert len(table(index).list_indices()) == 1
    used, nearest = [], VectorTable.nearest
    monkeypatch.setattr(VectorTable, "nearest", lambda *arguments: used.append(1) or nearest(*arguments))
    approximate = [engine.search(**arguments)["results"] for arguments in asked]
    assert len(used) == len(asked)
    monkeypatch.undo()
    assert approximate == [engine.search(**arguments)["results"] for arguments in asked]


def test_another_passage_size_keeps_the_text_and_is_remembered(engine, open_engine):
    text = "\n\n".join(prose(n, 30) for n in range(8))
    engine.ingest(documents=[{"id": "a", "text": text, "title": "Notes", "metadata": {"k": 1}}])
    assert engine.reindex(passage_tokens=64) == {"model": MODEL, "passage_tokens": 64, "passages": 8}
    assert (engine.fetch("a")["text"], found(engine, "river", where="k=1", mode="vector")) == (text, ["a", "a"])
    assert open_engine().ingest(documents=inline({"b": text}))["added"] == 1
    assert engine.status()["passages"] == 16


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_index_folder_is_private(open_engine, index):
    index.mkdir(mode=0o755)
    open_engine()
    assert index.stat().st_mode & 0o777 == 0o700


def test_a_folder_with_other_files_is_not_made_an_index(open_engine, handbook):
    with pytest.raises(StorageError, match="holds other files"):
        open_engine(handbook)


@pytest.mark.skipif(os.name == "nt", reason="Windows does not delete open files")
def test_an_index_deleted_under_a_running_engine_is_reported(engine, open_engine, index):
    engine.status()
    shutil.rmtree(index)
    open_engine()
    with pytest.raises(StorageError, match="was deleted"):
        engine.search("walnut")


def test_a_closed_engine_says_so(engine):
    engine.close()
    with pytest.raises(ClosedError):
        engine.search("walnut")


def test_writers_that_take_turns_leave_no_keyword_files_behind(engine, open_engine, index):
    for n in range(20):
        with open_engine() as passing:
            passing.ingest(documents=inline({"memo": prose(n, 5)}), wait=0)
        engine.ingest(documents=inline({"memo": prose(-n, 5)}), wait=0)
    assert len(list((index / "keywords").iterdir())) < 15


def test_a_search_takes_the_turn_to_embed_from_another_process(open_engine, index, handbook, tmp_path):
    other, engine = open_engine(paths=write_files(tmp_path / "other", {"a.md": "walnut"})), open_engine(paths=handbook)
    other.ingest()
    wait_until(lambda: catalog_rows(index, "SELECT lease_holder FROM state") == [(None,)])
    engine.refresh(wait=0)
    # As if the other were at work on a later write.
    lease = f"lease_holder = '{other._index.process}', lease_priority = {time.time()}, lease_until = 1e18"
    catalog_rows(index, f"UPDATE state SET {lease}")
    engine.start_serving()
    assert "Another process is making vectors" in wait_until(lambda: engine.status()["notes"])[0]
    engine.search("refund")
    wait_until(lambda: not engine.status()["pending_vectors"] and not engine.status()["notes"])


def test_writes_that_never_pause_still_get_upkeep_and_give_memory_back(engine, index, monkeypatch):
    rests = []
    for name, seconds in {"SETTLING_SECONDS": 3600, "LONGEST_SETTLING": 0, "LONGEST_WITHOUT_REST": 0}.items():
        monkeypatch.setattr(backlog, name, seconds)
    monkeypatch.setattr(backlog, "drop_caches", lambda: rests.append(None))
    for text in ("walnut", "pepper"):
        engine.ingest(documents=inline({"memo": text}))
    unwiped = "SELECT 1 FROM slots WHERE digest IS NULL AND NOT is_wiped"
    wait_until(lambda: rests and not catalog_rows(index, unwiped), 50)


def test_what_an_ingest_names_is_embedded_before_later_writes(open_engine, handbook, tmp_path, index, monkeypatch):
    monkeypatch.setattr(backlog.Backlog, "wake", lambda self: None)
    later = write_files(tmp_path / "later", {"a.md": "walnut"})
    for folder in (handbook, later):
        open_engine(paths=folder).refresh(wait=0)
    first = "SELECT text FROM vector_queue JOIN passages USING (slot) ORDER BY priority DESC LIMIT 1"
    assert catalog_rows(index, first) == [("walnut",)]
    open_engine(paths=[handbook, later]).ingest(handbook / "kitchen.txt", wait=0)
    assert catalog_rows(index, first)[0][0].startswith("Simmer")
