import sys
import uuid

import pytest

from support import by_keyword, catalog_rows, config_file, counts, indexed, reasons, stored_bytes, wait_until
from whyrank.access import Caller
from whyrank.connectors.sql import connector as sql
from whyrank.engine import check
from whyrank.errors import SourceError

both = pytest.mark.parametrize("world", ["sqlite", "postgres"], indirect=True)
on_postgres = pytest.mark.parametrize("world", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("world", ["sqlite"], indirect=True)


@on_postgres
def test_a_row_that_commits_late_with_an_older_time_shows_in_the_next_search(configured, world):
    engine = configured(world.settings)
    with world.connect() as slow:
        slow.execute(f"INSERT INTO {world.table} (id, body, at) VALUES (1, 'A late zeppelin.', now())")
        world.run("INSERT INTO notes (id, body, at) VALUES (2, 'On time.', now())")
        assert counts(engine.ingest()) == (1, 0, 0, 0)
    assert by_keyword(engine, "zeppelin", max_age="0s") == ["1"]


@both
def test_rows_far_behind_the_cursor_are_not_lost(configured, world, monkeypatch):
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 5)
    monkeypatch.setattr(sql, "OVERLAP_VERSIONS", 10)
    world.fill(30)
    world.put(1, "A walnut.", "2020-01-01 00:00:00")
    engine = configured(world.settings)
    engine.ingest()
    world.put(2, "An old zeppelin.", "2019-01-01 00:00:00")
    world.run("INSERT INTO notes (id, body) VALUES (3, 'A timeless zeppelin.')")
    assert sorted(by_keyword(engine, "zeppelin", max_age="0s")) == ["2", "3"]
    world.put(1, "A pepper.", "2020-01-02 00:00:00")
    assert counts(engine.ingest()) == (0, 1, 32, 0)
    world.run("UPDATE notes SET body = 'A glacier.' WHERE id = 1")
    assert by_keyword(engine, "pepper", max_age="0s") == []
    assert by_keyword(engine, "glacier") == ["1"]


@both
def test_a_change_of_fields_or_readers_holds_and_embeds_nothing(configured, world, index, monkeypatch):
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 0)
    monkeypatch.setattr(sql, "OVERLAP_VERSIONS", 0)
    world.put(1, "A walnut.")
    engine, kit = configured(world.settings | {"readers": ["everyone"]}), Caller("kit")
    engine.ingest()
    before = catalog_rows(index, "SELECT vector_revision, (SELECT group_concat(slot) FROM passages) FROM state")
    assert by_keyword(engine, "walnut", caller=kit) == ["1"]
    world.run("UPDATE notes SET readers = 'user:sam, group:eng'")
    assert by_keyword(engine, "walnut", caller=kit, max_age="0s") == []
    assert by_keyword(engine, "walnut", caller=Caller("kit", ("eng",))) == ["1"]
    world.run("UPDATE notes SET status = 'closed', readers = ''")
    assert counts(engine.ingest()) == (0, 1, 0, 0)
    assert (
        by_keyword(engine, "walnut", where="status=closed"),
        by_keyword(engine, "walnut", caller=Caller("sam")),
    ) == (["1"], [])
    assert catalog_rows(index, "SELECT vector_revision, (SELECT group_concat(slot) FROM passages) FROM state") == before


@both
def test_many_deleted_hits_give_way_to_those_that_remain(configured, world):
    world.fill(100)
    for number in range(1, 16):
        world.put(number, f"Zeppelin zeppelin {number}.")
    world.put(99, "A long note that names a zeppelin only in passing, among many other words.")
    engine = configured(world.settings)
    engine.ingest()
    world.run("DELETE FROM notes WHERE id < 99")
    assert by_keyword(engine, "zeppelin", limit=2, max_age="0s") == ["99"]


@both
def test_an_interrupted_first_load_goes_on_from_its_checkpoint(configured, world, monkeypatch):
    monkeypatch.setattr(sql, "ROWS_A_CHECKPOINT", 10)
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 2)
    for number in range(1, 31):
        world.put(number, "filler")
    read, document = [], sql.SqlConnector._document

    def fails_once(self, row):
        read.append(row["id"])
        if read == list(range(1, 26)):
            raise SourceError("The line dropped.")
        return document(self, row)

    monkeypatch.setattr(sql.SqlConnector, "_document", fails_once)
    engine = configured(world.settings)
    assert (engine.ingest()["added"], engine.ingest()["added"]) == (24, 6)
    assert read[25:] == [20, 19, *range(21, 31)]


@on_postgres
def test_postgres_types_become_ids_fields_and_readers(configured, world):
    id_ = uuid.uuid4()
    query = (
        f"select '{id_}'::uuid as \"Key\", 'Subject' as subject, '100% of a:b' as body, array['user:kit'] as readers,"
        ' 2.50::numeric as price, array[1,2] sizes, \'{"team": {"name": "ops"}}\'::jsonb as extra, true as "is open?",'
        " date '2026-03-04' as at, '\\x00'::bytea as blob, null as nothing -- the end\n;"
    )
    engine = configured(world.settings | {"query": query, "id": "Key", "title": "subject"})
    engine.ingest()
    where = ["price>2", "sizes=2", "extra.team.name=ops", "is open?=true", "modified=2026-03-04"]
    (hit,) = engine.search("subject", where=where, max_age="0s", caller=Caller("kit"))["results"]
    assert (hit["document"], hit["title"], hit["text"]) == (str(id_), "Subject", "100% of a:b")
    assert engine.fetch(hit["id"])["metadata"].keys() == {"Key", "price", "sizes", "extra.team.name", "is open?", "at"}


@both
def test_ids_stay_text_in_the_queries_that_confirm_them(configured, world):
    id_ = "x'); DROP TABLE notes; --"
    query = f"select cast(id as text) || status as id, body, readers, at from {world.table}"
    world.put(1, "A walnut.")
    world.run("UPDATE notes SET status = ?", id_)
    engine = configured(world.settings | {"query": query})
    engine.ingest()
    assert by_keyword(engine, "walnut", max_age="0s") == ["1" + id_]


@on_postgres
@pytest.mark.parametrize("query", ["delete from notes returning *", "select *, wipe_notes() from notes"])
def test_a_query_cannot_write(configured, world, query):
    world.put(1, "A walnut.")
    world.run("CREATE FUNCTION wipe_notes() RETURNS void LANGUAGE sql AS 'DELETE FROM notes'")
    job = configured(world.settings | {"query": query.replace("notes", world.table)}).ingest()
    assert (job["state"], world.run("SELECT count(*) FROM notes")) == ("failed", [(1,)])


@on_sqlite
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"readers_column": "reeders"},
            "The key readers_column names 'reeders', which is no column. There are: at, body",
        ),
        ({"id": "body"}, "Several rows have the same body"),
        ({"url": "sqlite:///typo.db"}, "does not exist"),
        ({"url": "hunter2-secret"}, "is not a database URL"),
        ({"url": "postgresql://kit:p@ss@127.0.0.1:1/db"}, "Write it as %40"),
    ],
)
def test_a_mistake_names_its_key(configured, world, tmp_path, change, message):
    world.fill(2)
    assert message in configured(world.settings | change).ingest()["error"]
    assert not (tmp_path / "typo.db").exists()


@on_sqlite
def test_without_a_cursor_or_text_every_column_is_read_each_time(configured, world):
    world.put(1, "A walnut.")
    world.run("INSERT INTO notes (body) VALUES ('No id.')")
    engine = configured({"type": "sql", "url": "sqlite:///notes.db", "query": f"select id, body from {world.table}"})
    assert reasons(engine.ingest()) == {"(1 row)": "row without an id"}
    world.run("UPDATE notes SET body = 'A pepper.'")
    assert engine.search("pepper", max_age="0s")["results"][0]["text"] == "id: 1\nbody: A pepper."


@on_sqlite
def test_new_settings_reread_the_rows_and_an_emptied_table_is_withheld(configured, world, index):
    world.fill(30)
    configured(world.settings).ingest()
    engine = configured(world.settings | {"title": "id"})
    assert counts(engine.ingest()) == (0, 30, 0, 0)
    world.run("DELETE FROM notes")
    assert (engine.ingest()["removed"], len(indexed(index))) == (0, 30)
    assert engine.ingest(confirm_deletions=True)["removed"] == 30


@on_postgres
def test_a_new_password_keeps_the_source_and_a_wrong_one_is_not_shown(configured, world, monkeypatch):
    world.put(1, "A walnut.")
    configured(world.settings).ingest()
    monkeypatch.setenv("NOTES_URL", world.url.replace(world.secret, "wrong-pa55word"))
    reply = configured(world.settings | {"url": "${NOTES_URL}"}).search("walnut", max_age="0s")
    assert reply["results"] and "password authentication failed" in reply["notes"][0]
    assert "pa55word" not in reply["notes"][0]


@pytest.mark.parametrize(
    ("module", "settings", "extra"),
    [
        ("sqlalchemy", {"type": "sql", "url": "sqlite://", "query": "select 1"}, "sql"),
        ("psycopg", {"type": "sql", "url": "postgresql://127.0.0.1:1/db", "query": "select 1"}, "postgres"),
        ("botocore.exceptions", {"type": "s3", "bucket": "b", "endpoint": "http://127.0.0.1:1"}, "s3"),
    ],
)
def test_a_missing_driver_gives_its_install_command(tmp_path, monkeypatch, module, settings, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in check(config_file(tmp_path, {"notes": settings}))["sources"][0]["detail"]


@both
def test_a_deletion_does_not_hide_a_late_row_or_a_late_change(configured, world, monkeypatch):
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 2)
    world.fill(30)
    engine = configured(world.settings)
    engine.ingest()
    world.delete(1001)
    world.put(1, "A tapir.", "2020-01-01 00:00:00")
    world.put(1002, "A lemur.", "2021-01-01 00:00:00")
    assert sorted(by_keyword(engine, "tapir lemur", max_age="0s")) == ["1", "1002"]
    monkeypatch.setattr(sql, "OVERLAP_VERSIONS", 2)
    world.put(2, "A zeppelin.", "2019-01-01 00:00:00")
    assert by_keyword(engine, "zeppelin", max_age="0s") == ["2"]


@on_sqlite
def test_a_search_does_not_eat_away_a_table_that_is_being_reloaded(configured, world, index):
    world.fill(200)
    engine = configured(world.settings | {"readers": ["everyone"]})
    engine.ingest()
    world.run("DELETE FROM notes WHERE id <= 1080")
    assert int(by_keyword(engine, "filler", max_age="0s")[0]) > 1080
    kept = len(indexed(index))
    world.run("DELETE FROM notes")
    reply = engine.search("filler", max_age="0s", caller=Caller("kit"))
    assert (reply["results"], "vanished" in str(reply)) == ([], False)
    assert "vanished at once" in engine.search("filler")["notes"][0]
    assert len(indexed(index)) == kept > 180


@on_sqlite
def test_a_server_with_an_older_config_gives_no_access_back(configured, world):
    world.put(1, "A walnut.")
    world.run("UPDATE notes SET readers = 'user:sam'")
    open_to_all = {key: value for key, value in world.settings.items() if key != "readers_column"}
    old = configured(open_to_all | {"readers": ["everyone"]})
    old.ingest()
    new = configured(world.settings)
    new.ingest()
    assert "Restart it" in old.ingest()["error"] and "Restart it" in old.search("walnut", max_age="0s")["notes"][0]
    world.put(2, "Another walnut.")
    new.ingest()
    assert by_keyword(new, "walnut", caller=Caller("kit")) == []


@on_sqlite
def test_a_search_does_not_clear_the_failure_of_a_listing(configured, world):
    world.put(1, "A walnut.")
    engine = configured(world.settings | {"id": "body"})
    engine.ingest()
    world.put(2, "A walnut.")
    world.put(3, "A pepper.")
    engine.ingest()
    world.delete(3)
    assert "Several rows have the same body" in engine.search("walnut", max_age="0s")["notes"][0]


@on_postgres
def test_secret_columns_are_left_out_and_an_interval_is_seconds(configured, world, index, tmp_path):
    world.put(1, "A walnut.")
    columns = """id, 'hunter2' AS password_hash, 'hunter4' AS pwd2,
        '{"apiKey": "hunter3", "plan": "gold"}'::jsonb AS meta,
        gen_random_uuid() AS api_key, true AS is_secret, 7 AS token_count,
        interval '1 day' AS sla, '; -- ' || $$kept; --$$ AS note"""
    engine = configured({"type": "sql", "url": world.url, "query": f"SELECT {columns} FROM {world.table}; -- it's all"})
    engine.ingest()
    fields = {
        "id": 1,
        "meta.plan": "gold",
        "is_secret": True,
        "token_count": 7,
        "sla": 86400,
        "note": "; -- kept; --",
    }
    assert engine.fetch("1")["metadata"] == fields
    assert b"hunter" not in stored_bytes(index) and b"gold" in stored_bytes(index)
    assert "unless a flag: api_key, is_secret, password_hash, pwd2." in str(check(tmp_path / "whyrank.toml"))


@on_sqlite
def test_a_reader_without_its_prefix_is_reported_to_the_owner(configured, world):
    world.put(1, "A walnut.")
    world.run("UPDATE notes SET readers = 'user:kit, eng'")
    engine = configured(world.settings)
    assert "names the reader 'eng', who is nobody" in engine.ingest()["notes"][0]
    assert (len(engine.status()["notes"]), engine.status(caller=Caller("kit"))["notes"]) == (1, [])


@on_sqlite
def test_rows_that_a_search_saw_deleted_leave_the_index_however_many(configured, world, index):
    world.fill(100)
    for number in range(30):
        world.put(number, f"A walnut of sort {number}.")
    engine = configured(world.settings)
    engine.ingest()
    world.run("DELETE FROM notes WHERE id < 30")
    assert by_keyword(engine, "walnut", max_age="0s", limit=30) == []
    wait_until(lambda: len(indexed(index)) == 100, 30)
