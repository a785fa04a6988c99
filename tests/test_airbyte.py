import json
import os
import subprocess
import sys

import psutil
import pytest

from servers import program
from support import MODEL, WHYRANK, by_keyword, config_file, counts, indexed, wait_until, write_files
from whyrank.engine import check

scripted = pytest.mark.parametrize("world", ["airbyte"], indirect=True)

FAKE_DOCKER = """
import subprocess, sys
_, run, volume, *flags, image = sys.argv[: sys.argv.index("IMAGE") + 1]
outside, inside, mode = volume.removeprefix("--volume=").rsplit(":", 2)
words = sys.argv[sys.argv.index("IMAGE") + 1 :]
assert (run, mode) == ("run", "ro") and outside not in " ".join(words)
sys.exit(subprocess.call([*COMMAND, *(word.replace(inside, outside) for word in words)]))
"""


@pytest.mark.slow
def test_the_real_faker_source_is_read_and_resumes_from_its_state(configured, tmp_path):
    faker = program("source-faker", "airbyte-source-faker, installed in an environment of its own")
    config = {"count": 20, "seed": 1, "always_updated": False, "parallelism": 1}
    settings = {"type": "airbyte", "command": [faker], "config": config, "streams": ["users"], "title": "name"}
    engine = configured(settings | {"text": ["occupation", "nationality"]})
    assert counts(engine.ingest()) == (20, 0, 0, 0)
    user = engine.fetch("users/3")
    where = ["stream=users", f"address.city={user['metadata']['address.city']}"]
    assert "users/3" in by_keyword(engine, user["text"], where=where)
    # It stamps each record with the time of reading, so one that came again would count as updated.
    assert counts(engine.ingest()) == (0, 0, 20, 0)
    reply = check(config_file(tmp_path, {"good": settings, "bad": settings | {"streams": ["usres"]}}))
    assert [source["ok"] for source in reply["sources"]] == [True, False]
    assert "products, purchases, users" in reply["sources"][1]["detail"]


@scripted
def test_a_read_that_fails_half_way_goes_on_from_its_last_state(configured, world):
    for number in range(1, 6):
        world.put(number, f"Note {number}")
    times = [record["at"] for record in world.data["records"].values()]
    world.fail(at=times[3])
    engine = configured(world.settings)
    job = engine.ingest()
    assert (job["added"], "The key *** has expired." in job["error"]) == (3, True)
    del world.data["fails_at"]
    world.save()
    assert counts(engine.ingest()) == (2, 0, 3, 0)
    assert [call.get("state") and call["state"][0]["stream"]["stream_state"] for call in world.calls("read")] == [
        None,
        {"at": times[2]},
    ]


@scripted
def test_deletions_come_from_a_feed_or_from_the_next_full_read(configured, world, index):
    for number in range(1, 4):
        world.put(number, f"Note {number}, which quotes {world.secret}")
    engine = configured(world.settings)
    engine.ingest()
    assert engine.fetch("notes/3")["text"] == "Note 3, which quotes ***"
    world.put(1, "", _ab_cdc_deleted_at="2026-01-01")
    world.delete(2)
    assert (engine.ingest()["removed"], indexed(index)) == (1, ["notes/2", "notes/3"])
    assert configured(world.settings | {"full_every": "0s"}).ingest()["removed"] == 1


@scripted
@pytest.mark.skipif(sys.platform == "win32", reason="A script stands in for docker")
def test_docker_run_gets_the_files_through_a_volume(configured, world, tmp_path):
    world.put(1, "A walnut.")
    script = f"#!{sys.executable}\nCOMMAND = {world.settings['command']}{FAKE_DOCKER}"
    (write_files(tmp_path / "bin", {"docker": script}) / "docker").chmod(0o755)
    assert counts(configured(world.settings | {"command": "bin/docker run --rm IMAGE"}).ingest()) == (1, 0, 0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="Needs setsid")
@pytest.mark.parametrize("command", ["ingest", "serve"])
def test_a_stop_signal_ends_the_program_and_removes_its_config(tmp_path, index, command):
    waiting = {
        "type": "airbyte",
        "command": ["sh", "-c", "setsid sleep 600 & echo $! > pid; wait"],
        "config": {"token": "t0ken-1234"},
    }
    flags = ["--index", index, "--config", config_file(tmp_path, {"notes": waiting}), "--model", MODEL]
    env = os.environ | {"TMPDIR": str(write_files(tmp_path / "tmp", {}))}
    with subprocess.Popen(
        [*WHYRANK, command, *flags], env=env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        sleeper = psutil.Process(
            int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
        )
        assert list((tmp_path / "tmp").rglob("config.json"))
        run.terminate()
        run.wait()
    wait_until(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)
    assert list((tmp_path / "tmp").rglob("config.json")) == []


def test_a_token_that_the_source_renews_or_takes_as_a_flag_is_hidden(tmp_path):
    renewal = {"type": "CONTROL", "control": {"connectorConfig": {"config": {"access_token": "renewed-t0ken"}}}}
    write_files(
        tmp_path, {"s.py": f"import sys; print({json.dumps(renewal)!r}); sys.exit(f'renewed-t0ken {{sys.argv[1:4]}}')"}
    )
    settings = {"type": "airbyte", "command": f"{sys.executable} s.py --token flag-t0ken API_KEY=env-t0ken"}
    (source,) = check(config_file(tmp_path, {"notes": settings}))["sources"]
    assert source["detail"].endswith("*** ['--token', '***', 'API_KEY=***'].")
