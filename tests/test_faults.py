"""Kills, damaged files, and disks that are full or read-only."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import lancedb
import pytest
from huggingface_hub import constants

import kills
from conftest import HANDBOOK
from servers import program
from support import MODEL, ROOT, WHYRANK, found, inline, whyrank_json, write_files
from whyrank.engine import Engine
from whyrank.errors import DamagedError, ModelError, StorageError
from whyrank.models.loading import LoadingModel
from whyrank.models.spec import PROBE, prepared_folder
from whyrank.models.torch_runtime import load_reference
from whyrank.stores.faults import storage_error

PARTS = [
    "keywords",
    *(f"keywords/{name}" for name in ("meta.json", "*.term", "*.idx", "*.pos", "*.fast", "*.store", "*.fieldnorm")),
    "vectors-1",
    "vectors-1/*.i8",
    "vectors-1/lower.i8",
    "vectors-1/vectors.lance",
    "vectors-1/vectors.lance/data/*",
    "vectors-1/vectors.lance/_versions/*",
]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    with Engine(root / "index", model=MODEL) as engine:
        engine.ingest(documents=inline(HANDBOOK))
        return root / "index", engine.search("refund by invoice")["results"]


def harm(index, parts, how):
    paths = [path for part in parts for path in index.glob(part)]
    assert paths
    for path in paths:
        if how == "missing":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            os.truncate(file, file.stat().st_size // 2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["missing", "truncated"])
@pytest.mark.parametrize("part", PARTS)
def test_a_damaged_index_is_made_again_and_says_so(sound, open_engine, index, caplog, part, how):
    shutil.copytree(sound[0], index)
    harm(index, [part], how)
    engine = open_engine()
    engine.status()
    engine.refresh()
    assert engine.search("refund by invoice")["results"] == sound[1]
    assert engine.ingest(documents=inline({"late": "A zeppelin."}))["state"] == "done"
    engine.forget("kitchen.txt")
    assert found(engine, "airship")[0] == "late"
    assert lancedb.connect(index / "vectors-1").open_table("vectors").to_arrow().num_rows == 6
    told = "keyword index" if part.startswith("keywords") else "vector table" if "lance" in part else "copy of the"
    assert told in caplog.text and told in " ".join(engine.status()["notes"])


@pytest.mark.skipif(os.name == "nt", reason="Windows does not delete open files")
@pytest.mark.parametrize("first", ["search", "ingest"])
@pytest.mark.parametrize("part", ["keywords", "keywords/*.idx", "vectors-1/vectors.lance"])
def test_files_that_vanish_under_a_running_engine_are_made_again(sound, open_engine, index, part, first):
    shutil.copytree(sound[0], index)
    (engine := open_engine()).forget("kitchen.txt")
    harm(index, [part], "missing")
    if first == "search":
        assert engine.search("tuesdays")["results"][0]["ranks"] == {"keyword": 1, "vector": 1}
    engine.ingest(documents=inline({"late": "A zeppelin."}))
    engine.forget("ops/prefs.py")
    assert (found(engine, "zeppelin tuesdays", mode="keyword")) == ["late", "ops/deploy.md"]
    assert lancedb.connect(index / "vectors-1").open_table("vectors").to_arrow().num_rows == 5


def test_a_damaged_catalog_is_left_as_it_is_with_the_way_out(sound, open_engine, index):
    shutil.copytree(sound[0], index)
    harm(index, ["catalog.sqlite"], "truncated")
    before = (index / "catalog.sqlite").read_bytes()
    with pytest.raises(StorageError, match="Restore a snapshot"):
        open_engine().search("refund")
    assert (index / "catalog.sqlite").read_bytes() == before


def with_own_mounts(script, *words):
    command = [program("unshare", "util-linux"), "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
    return subprocess.run([*command, *map(str, words)], capture_output=True, encoding="utf-8", timeout=400)


def test_a_read_only_index_is_refused_with_the_way_out(sound):
    script = 'mount --bind -o ro "$1" "$1"; index=$1; shift; "$@" --index "$index"'
    done = with_own_mounts(script, sound[0], *WHYRANK, "search", "refund")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "is read-only" in done.stderr


@pytest.mark.slow
def test_a_full_disk_fails_writes_with_its_cause_and_loses_nothing(tmp_path):
    script = 'mount -t tmpfs -o size=16m tmpfs "$1"; "$2" "$3" "$1"'
    done = with_own_mounts(script, tmp_path, sys.executable, ROOT / "tests" / "full_disk.py")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(tmp_path):
    assert kills.run(tmp_path, 8, seed=1).total()


@pytest.mark.slow
@pytest.mark.parametrize("lacking", [["tokenizer*", "vocab.txt", "special*"], ["modules.json"], ["*.safetensors"]])
def test_a_download_that_was_cut_short_is_finished(tmp_path, monkeypatch, hub, lacking):
    expected, name = (
        load_reference(MODEL, "cpu", may_download=True).encode(PROBE),
        f"models--{MODEL.replace('/', '--')}",
    )
    partial = shutil.copytree(Path(constants.HF_HUB_CACHE, name), tmp_path / "hub" / name, symlinks=True)
    harm(partial, [f"snapshots/*/{files}" for files in lacking], "missing")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("WHYRANK_CACHE", str(tmp_path / "cache"))
    if "*.safetensors" not in lacking:
        with monkeypatch.context() as patch, pytest.raises(ModelError, match="cut short"):
            patch.setenv("HF_HUB_OFFLINE", "1")
            LoadingModel(MODEL).get(None)
    assert LoadingModel(MODEL).get(None).embed([PROBE], "document")[0] @ expected > 0.995
    assert all(list(partial.glob(f"snapshots/*/{files}")) for files in lacking[:1])


@pytest.mark.slow
@pytest.mark.parametrize("part", ["*.bin", "*.json", "compiled/*"])
def test_a_prepared_model_that_is_damaged_is_prepared_again(tmp_path, monkeypatch, index, part):
    original = prepared_folder(MODEL)
    monkeypatch.setenv("WHYRANK_CACHE", str(tmp_path / "cache"))
    harm(shutil.copytree(original, prepared_folder(MODEL)), [part], "truncated")
    notes = write_files(tmp_path / "notes", {"air.md": "A zeppelin."})
    command = [*WHYRANK, "ingest", notes, "--index", index, "--model", MODEL]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert ("prepared again" in done.stderr) == (part != "compiled/*")
    assert whyrank_json("search", "airship", "--index", index)["results"][0]["ranks"] == {"vector": 1}


@pytest.mark.slow
def test_a_prepared_model_survives_a_failure_to_load_it_where_it_cannot_be_made_again(tmp_path, monkeypatch):
    original = prepared_folder(MODEL)
    for name, value in {"WHYRANK_CACHE": tmp_path / "cache", "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 1}.items():
        monkeypatch.setenv(name, str(value))
    graphs = list(shutil.copytree(original, prepared_folder(MODEL)).glob("*.bin"))
    for graph in graphs:
        graph.rename(graph.with_suffix(".away"))
    with pytest.raises(ModelError):
        LoadingModel(MODEL).get(None)
    for graph in graphs:
        graph.with_suffix(".away").rename(graph)
    assert LoadingModel(MODEL).get(None).embed([PROBE], "document").shape == (1, 384)


@pytest.mark.parametrize(("code", "is_damage"), [(errno.EIO, False), (errno.EPERM, False), (errno.ENOENT, True)])
def test_only_what_is_wrong_with_the_files_counts_as_damage(code, is_damage):
    error = storage_error("the table", ValueError(f"{os.strerror(code)} (os error {code})"))
    assert isinstance(error, DamagedError) == is_damage and os.strerror(code) in str(error)
