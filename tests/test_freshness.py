"""Schedules, and searches that wait for their sources."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import pytest

from support import MODEL, by_keyword, call, catalog_rows, served, wait_until, whyrank, write_files
from whyrank.access import Caller
from whyrank.connectors.sql import SqlConnector
from whyrank.records import Source
from whyrank.settings import Settings
from whyrank.timetable import next_sync

on_sqlite = pytest.mark.parametrize("world", ["sqlite"], indirect=True)
on_the_web = pytest.mark.parametrize("world", ["web"], indirect=True)
NOON = datetime(2027, 3, 1, 12, 0, 30).timestamp()  # noqa: DTZ001
SYNCED = Source(1, "notes", "sql", "config", "", "", NOON, NOON, NOON, NOON, 0, None, None, "")


def source(engine):
    return engine.sources()[0]


@pytest.mark.parametrize(
    ("schedule", "state", "seconds"),
    [
        ({"every": "5m"}, {}, 300),
        ({"cron": "0 * * * *"}, {}, 3570),
        ({"every": "5m"}, {"failures": 1}, 600),
        ({"every": "5m"}, {"failures": 2}, 1200),
        ({"every": "5m"}, {"failures": 9999}, 3600),
        ({"cron": "0 3 * * *"}, {"failures": 1}, 600),
        ({"every": "5m"}, {"failures": 1, "not_before": NOON + 7000}, 7000),
        ({}, {"failures": 1}, 30),
    ],
)
def test_the_next_sync_follows_the_schedule_the_failures_and_retry_after(schedule, state, seconds):
    assert next_sync(replace(SYNCED, **state), Settings(**schedule)) == NOON + seconds


@on_sqlite
@pytest.mark.anyio
async def test_a_server_runs_the_schedule_and_every_process_sees_it(configured, world, index, tmp_path):
    world.put(1, "A walnut.")
    watcher = configured(world.settings | {"cron": "* * * * * *"})
    async with served("--index", index, "--config", tmp_path / "whyrank.toml", "--model", MODEL) as client:
        assert (await call(client, "search", query="walnut"))["results"][0]["document"] == "1"
        first = source(watcher)["last_sync"]
        world.put(2, "A zeppelin.")
        wait_until(lambda: source(watcher)["documents"] == 2 and source(watcher)["last_sync"] > first)
        assert (await call(client, "search", query="zeppelin"))["results"][0]["document"] == "2"


@on_sqlite
def test_a_restart_keeps_the_schedule_and_makes_up_for_a_missed_time(configured, world, index):
    world.put(1, "A walnut.")
    settings = world.settings | {"every": "1h"}
    configured(settings).ingest()
    world.put(2, "A zeppelin.")
    marker = {"type": "sql", "url": world.url, "query": "select 1 as id", "every": "1s"}
    engine = configured(sources={"notes": settings, "marker": marker})
    planned = source(engine)["next_sync"]
    engine.start_serving()
    wait_until(lambda: engine.sources()[1]["last_sync"])
    assert (source(engine)["documents"], source(engine)["next_sync"]) == (1, planned)
    engine.close()
    catalog_rows(index, "UPDATE sources SET last_run = last_run - 7200")
    (engine := configured(settings)).start_serving()
    wait_until(lambda: source(engine)["documents"] == 2)


@on_sqlite
def test_two_servers_never_overlap_and_one_takes_over(configured, world, monkeypatch):
    world.put(1, "A walnut.")
    spans, listing = [], SqlConnector.listing

    def slow_listing(self):
        began = time.monotonic()
        time.sleep(0.3)
        yield from listing(self)
        spans.append((began, time.monotonic()))

    monkeypatch.setattr(SqlConnector, "listing", slow_listing)
    first, second = (configured(world.settings | {"every": "1s"}) for _ in range(2))
    first.start_serving()
    second.start_serving()
    wait_until(lambda: len(spans) >= 2)
    assert spans[1][0] - spans[0][1] >= 1
    first.close()
    world.put(2, "A zeppelin.")
    wait_until(lambda: source(second)["documents"] == 2)


@on_sqlite
def test_a_failing_source_backs_off_and_recovers(configured, world, index):
    world.put(1, "A walnut.")
    world.fail()
    (engine := configured(world.settings | {"every": "1s"})).start_serving()
    assert "no such table" in wait_until(lambda: source(engine)["error"])
    world.mend()
    ((failures, failed_at),) = catalog_rows(index, "SELECT failures, last_run FROM sources")
    wait_until(lambda: not source(engine)["error"])
    assert catalog_rows(index, f"SELECT failures, last_sync - {failed_at} >= {2**failures} FROM sources") == [(0, 1)]


@on_the_web
@pytest.mark.parametrize("retry_after", ["900", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_retry_after_holds_for_schedules_searches_and_ingests(configured, world, retry_after):
    world.put(1, "A walnut.")
    configured(world.settings).ingest()
    world.site.overrides["*"] = (429, {"Retry-After": retry_after})
    configured(world.settings).ingest()
    world.site.requests.clear()
    engine = configured(world.settings | {"every": "1s"})
    assert datetime.fromisoformat(source(engine)["next_sync"]).timestamp() > time.time() + 800
    assert "limits the rate" in engine.search("walnut", max_age="0s")["notes"][0]
    assert (engine.ingest()["state"], world.site.requests) == ("failed", [])


@on_the_web
def test_a_stalled_source_gives_the_indexed_answer_with_a_note_and_holds_nothing_up(configured, world, index, tmp_path):
    world.put(1, "A walnut.")
    engine = configured(world.settings | {"max_age": "0s"}, deadline="200ms")
    engine.ingest()
    world.site.overrides["*"] = "stall"
    done = whyrank("search", "walnut", "--mode=keyword", "--index", index, "--config", tmp_path / "whyrank.toml")
    assert (
        "A walnut." in done.stdout
        and "notes could not be read in time for the deadline of 0.2 s. Its documents date" in done.stdout
    )
    notes = engine.search("walnut")["notes"]
    assert [note.split(".")[0] for note in notes] == [
        "The source notes could not be read in time for the deadline of 0",
        "The hits from notes could not be confirmed: it did not answer within the deadline of 0",
    ]
    engine.close()
    assert not world.site.released.is_set()


@on_the_web
def test_a_hit_is_confirmed_though_the_crawl_is_slow(configured, world):
    world.put(1, "A walnut.")
    world.put(2, "Another walnut.")
    engine = configured(world.settings, deadline="2s")
    engine.ingest()
    world.delete(1)
    world.site.overrides["/sitemap.xml"] = "stall"
    assert by_keyword(engine, "walnut", max_age="0s") == [world.id(2)]


@on_sqlite
def test_concurrent_searches_share_a_refresh_that_is_new_enough(configured, world, monkeypatch):
    world.put(1, "A walnut.")
    engine = configured(world.settings)
    engine.ingest()
    pulls, has_read, may_end, changes = [], threading.Event(), threading.Event(), SqlConnector.changes

    def held_changes(self, cursor):
        pulls.append(found := list(changes(self, cursor)))
        has_read.set()
        may_end.wait()
        return found

    monkeypatch.setattr(SqlConnector, "changes", held_changes)
    with ThreadPoolExecutor(9) as threads:
        early = threads.submit(by_keyword, engine, "walnut", max_age="0s")
        has_read.wait()
        world.put(2, "A zeppelin.")
        late = [threads.submit(by_keyword, engine, "zeppelin", max_age="0s") for _ in range(8)]
        time.sleep(0.3)  # For them all to have asked. Nothing signals that.
        may_end.set()
    assert (early.result(), [search.result() for search in late], len(pulls)) == (["1"], [["2"]] * 8, 2)


@on_sqlite
def test_a_fresh_pull_does_not_vouch_for_a_hit_that_was_deleted_long_ago(configured, world, index):
    world.put(1, "A walnut.")
    world.put(2, "A zeppelin.")
    engine = configured(world.settings)
    engine.ingest()
    world.delete(1)
    catalog_rows(index, "UPDATE sources SET last_sync = last_sync - 900, last_full_sync = last_full_sync - 900")
    engine = configured(world.settings | {"max_age": "10m"})
    assert (by_keyword(engine, "zeppelin"), by_keyword(engine, "walnut")) == (["2"], [])


def test_a_document_that_arrives_during_a_listing_survives_the_sweep(configured, github, index):
    for number in (1, 2, 3):
        github.put(number, "Report", age=9000)
    engine = configured(github.settings)
    engine.ingest()

    def arrive():
        github.after_page = lambda: None
        github.put(0, "A zeppelin", created_at="2020-01-01T00:00:00Z")
        assert by_keyword(engine, "zeppelin", sources="notes") == ["0"]

    github.page_size, github.after_page = 2, arrive
    assert (engine.ingest()["removed"], by_keyword(engine, "zeppelin")) == (0, ["0"])


def test_a_served_export_follows_its_file(configured, tmp_path):
    write_files(tmp_path, {"t.csv": "id,body\n1,walnut\n"})
    engine = configured({"path": "t.csv", "text": "body"})
    engine.start_serving()
    wait_until(lambda: by_keyword(engine, "walnut") == ["1"])
    write_files(tmp_path, {"t.csv": "id,body\n2,walnut cake\n"})
    wait_until(lambda: by_keyword(engine, "walnut") == ["2"])


@on_the_web
def test_min_age_holds_though_a_pull_was_cut_off_and_a_stranger_causes_none(configured, world, index):
    world.put(1, "A walnut.")
    configured(world.settings).ingest()
    catalog_rows(index, "UPDATE sources SET last_sync = 1, last_attempt = 1")
    world.site.overrides["*"] = "stall"
    world.site.requests.clear()
    first = configured(world.settings | {"min_age": "5m"}, deadline="200ms")
    assert (first.search("walnut", max_age="0s", caller=Caller("kit"))["results"], world.site.requests) == ([], [])
    first.search("walnut", max_age="0s")
    wait_until(lambda: world.site.requests)
    first.close()
    assert (
        "Its min_age is 5 min"
        in configured(world.settings | {"min_age": "5m"}).search("walnut", max_age="0s")["notes"][0]
    )
