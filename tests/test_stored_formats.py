"""What one version stored opens in every later one."""

import zipfile

import pytest

from stored import ARCHIVES, MEMBERS, answers, fill
from support import catalog_rows
from whyrank.access import OWNER, Caller
from whyrank.errors import StorageError
from whyrank.stores.migrations import FORMAT

UNDOING = {
    4: ["DROP TABLE unfiled"],
    3: [
        "ALTER TABLE documents ADD COLUMN writer TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE documents ADD COLUMN readers TEXT",
        "UPDATE documents SET readers = (SELECT nullif(readers, 'null') FROM audiences WHERE id = audience)",
        "DROP INDEX documents_by_audience",
        "ALTER TABLE documents DROP COLUMN audience",
        "ALTER TABLE sources DROP COLUMN writer",
        "ALTER TABLE sources ADD COLUMN readers TEXT NOT NULL DEFAULT '[]'",
        *(f"DROP TABLE {name}" for name in ("tokens", "readers", "audiences")),
    ],
    2: [
        *(
            f"ALTER TABLE sources DROP COLUMN {name}"
            for name in ("unlisted_removals", "last_attempt", "failures", "last_run", "fingerprint")
        ),
        "ALTER TABLE sources RENAME COLUMN not_before TO next_sync",
        "DROP INDEX documents_by_url",
        "DROP TABLE added_urls",
    ],
    1: ["ALTER TABLE spaces DROP COLUMN tuning"],
}


@pytest.mark.parametrize("older", [1, 2, 3, 4])
def test_an_index_of_an_earlier_format_is_migrated_whole(engine, open_engine, index, handbook, older):
    def schema(folder):
        tables = catalog_rows(folder, "SELECT name FROM sqlite_schema ORDER BY name")
        pragmas = ("table_info", "foreign_key_list", "index_info")
        return {name: [catalog_rows(folder, f"PRAGMA {pragma}({name})") for pragma in pragmas] for (name,) in tables}

    def seen(engine):
        callers = (OWNER, Caller("kit"), Caller("sam"))
        return [engine.search("walnut invoice", where="title~n", caller=caller) for caller in callers]

    shared = [
        {"id": f"note {at}", "text": "A walnut.", "readers": to} for at, to in enumerate([None, [], ["user:kit"]])
    ]
    engine.ingest(handbook, documents=shared)
    before, fresh = seen(engine), schema(index)
    assert [len(reply["results"]) for reply in before] == [5, 1, 0]
    engine.close()
    for format_ in range(4, older - 1, -1):
        for statement in [*UNDOING[format_], f"PRAGMA user_version = {format_}"]:
            catalog_rows(index, statement)
    for file in index.glob("vectors-1/*.i8"):
        file.replace(file.with_name("copy.f32"))
    migrated = open_engine()
    assert (seen(migrated), schema(index)) == (before, fresh)
    assert (migrated.ingest()["unchanged"], migrated.ingest(documents=shared)["unchanged"]) == (5, 3)
    assert not list(index.rglob("*.f32"))


@pytest.mark.parametrize("format_", range(5, FORMAT + 1))
def test_a_kept_index_of_each_format_answers_as_a_new_one_does(open_engine, index, tmp_path, format_):
    with zipfile.ZipFile(ARCHIVES / f"format-{format_}.zip") as archive:
        archive.extractall(index)
    kept, new = open_engine(model=None), open_engine(tmp_path / "new")
    fill(new)
    assert (kept.status()["pending_vectors"], kept.status()["notes"]) == (0, [])
    assert answers(kept) == answers(new) and [token["name"] for token in kept.tokens.listed()] == MEMBERS
    assert fill(kept, with_tokens=False)["unchanged"] == 4 and kept.forget("ferry.md")["removed"] == 1
    assert kept.status()["notes"] == []


def test_an_index_from_a_newer_version_is_refused_untouched(open_engine, index):
    open_engine().close()
    catalog_rows(index, "PRAGMA user_version = 99")
    before = {file: file.read_bytes() for file in index.rglob("*") if file.is_file()}
    with pytest.raises(StorageError, match=r"format 99.*Upgrade whyrank"):
        open_engine()
    assert {file: file.read_bytes() for file in index.rglob("*") if file.is_file()} == before
