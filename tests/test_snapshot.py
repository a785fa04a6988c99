import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import worlds
from support import call, catalog_rows, config_file, found, inline, prose, served, wait_until, whyrank, whyrank_json
from whyrank.access import Caller
from whyrank.errors import InvalidInputError, NotAllowedError, StorageError

EVERYTHING = {"limit": 100, "per_document": 1, "max_tokens": 20_000}


def test_the_command_writes_a_private_copy_that_answers_as_the_index_does(
    engine, open_engine, index, handbook, tmp_path
):
    engine.ingest(handbook, documents=[{"id": "memo", "text": "A late invoice.", "readers": ["user:kit"]}])
    engine.tokens.add("kit", [])
    reply = whyrank_json("snapshot", copy := tmp_path / "backups" / "monday", "--index", index)
    assert (reply["path"], reply["documents"], reply["passages"], reply["pending_vectors"]) == (str(copy), 6, 7, 0)
    assert os.name == "nt" or copy.stat().st_mode & 0o777 == 0o700
    assert [each.name for each in copy.parent.iterdir()] == ["monday"]
    restored = open_engine(copy)
    for options in ({}, {"caller": Caller("kit")}):
        assert restored.search("invoice", **options) == engine.search("invoice", **options)
    assert (restored.tokens.listed(), restored.status()["jobs"]) == (engine.tokens.listed(), [])
    engine.forget("memo")
    assert restored.ingest()["unchanged"] == 5 and "memo" in found(restored, "invoice")


def test_copies_taken_during_writes_each_hold_one_moment(engine, open_engine, tmp_path):
    def write(turn):
        engine.ingest(documents=inline({f"d{n}": f"walnut turn{turn}x {prose(turn * 10 + n, 9)}" for n in range(10)}))

    def keep_writing():
        for turn in range(1, 1000):
            if not is_over.is_set():
                write(turn)
                written.append(turn)

    write(0)
    is_over, written = threading.Event(), []
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(keep_writing)
        copies = [open_engine().snapshot(tmp_path / f"copy-{n}")["path"] for n in range(3)]
        later = len(written) + 2
        wait_until(lambda: len(written) >= later or writing.done())
        copies += [open_engine().snapshot(tmp_path / f"copy-{n}")["path"] for n in range(3, 6)]
        is_over.set()
        writing.result()
    turns = set()
    for folder in copies:
        (copy := open_engine(folder)).refresh()
        hits = copy.search("walnut", **EVERYTHING)["results"]
        (turn,) = {hit["text"].split()[1] for hit in hits}
        turns.add(turn)
        assert len(hits) == len(found(copy, turn, mode="keyword", **EVERYTHING)) == 10
        assert all(copy.search(hit["text"], mode="vector")["results"][0]["score"] > 0.99 for hit in hits)
    assert len(turns) > 1


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(engine, index, handbook, tmp_path, monkeypatch):
    engine.ingest(handbook)
    for taken in (handbook, handbook / "kitchen.txt", index / "copy", index.anchor):
        with pytest.raises(InvalidInputError):
            engine.snapshot(taken)
    (empty := tmp_path / "backups" / "empty").mkdir(parents=True)
    with monkeypatch.context() as full_disk, pytest.raises(StorageError, match="Cannot write the snapshot"):
        full_disk.setattr(os, "fsync", lambda file: os.write(-1, b""))
        engine.snapshot(empty)
    assert list(empty.parent.rglob("*")) == [empty]
    assert engine.snapshot(empty)["documents"] == 5
    done = whyrank("snapshot", tmp_path / "other", "--index", tmp_path / "typo")
    assert "There is no index" in done.stderr and not (tmp_path / "typo").exists()


def test_a_copy_inside_an_indexed_folder_is_not_indexed(engine, handbook):
    engine.ingest(handbook)
    engine.snapshot(handbook / "backup")
    assert engine.ingest(handbook)["added"] == 0


def test_a_restored_copy_goes_on_syncing_a_remote_repository(configured, open_engine, tmp_path):
    world = worlds.Git(tmp_path, is_remote=True)
    world.put(1, "walnut")
    (engine := configured(world.settings)).ingest()
    engine.snapshot(tmp_path / "copy")
    world.put(2, "zeppelin")
    job = open_engine(tmp_path / "copy", config=tmp_path / "whyrank.toml").ingest()
    assert (job["state"], job["added"], job["removed"]) == ("done", 1, 0)


@pytest.mark.anyio
async def test_a_replica_serves_without_the_files_and_changes_nothing(open_engine, handbook, tmp_path):
    (engine := open_engine(paths=handbook)).ingest()
    expected, copy = engine.search("refund"), tmp_path / "copy"
    engine.snapshot(copy)
    shutil.rmtree(handbook)
    state = catalog_rows(copy, "SELECT * FROM state")
    async with served(handbook, "--index", copy, "--replica") as client:
        assert not {"ingest", "forget"} & {tool.name for tool in (await client.list_tools()).tools}
        await call(client, "search", query="refund", mode="vector")
        assert await call(client, "search", query="refund") == expected
        stale = await call(client, "search", query="refund", max_age="0s")
    assert stale["results"] == expected["results"]
    assert stale["notes"][0].startswith("This is a replica, so the source handbook was not asked. Its documents date")
    assert catalog_rows(copy, "SELECT * FROM state") == state


def test_a_replica_says_if_a_folder_had_not_been_read(open_engine, handbook, tmp_path):
    open_engine(paths=handbook).snapshot(copy := tmp_path / "copy")
    notes = open_engine(copy, paths=handbook, replica=True).search("refund")["notes"]
    assert notes[0] == "The source handbook had not been read to its end when this replica was made."


def test_a_replica_keeps_the_readers_of_its_config_and_refuses_what_it_lacks(
    configured, open_engine, handbook, tmp_path
):
    notes = {"path": handbook, "readers": ["user:kit"], "max_age": "1s"}
    (engine := configured(notes)).ingest()
    engine.snapshot(copy := tmp_path / "copy")
    (handbook / "kitchen.txt").unlink()
    replica = open_engine(copy, config=tmp_path / "whyrank.toml", replica=True)
    assert found(replica, "pasta", caller=Caller("kit"), max_age="0s")[0] == "kitchen.txt"
    assert replica.fetch("kitchen.txt", caller=Caller("kit")) and not found(replica, "pasta", caller=Caller("sam"))
    with pytest.raises(NotAllowedError, match="replica"):
        replica.ingest()
    with pytest.raises(InvalidInputError, match="does not hold more"):
        open_engine(copy, config=config_file(tmp_path, {"notes": notes, "more": {"path": tmp_path}}), replica=True)
    with pytest.raises(StorageError, match="no index"):
        open_engine(tmp_path / "typo", replica=True)
