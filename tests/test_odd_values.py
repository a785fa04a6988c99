"""Names and values that are rare but real stay text, and end no sync."""

import pytest

from samples import pdf
from support import MODEL, by_keyword, counts, write_files
from whyrank.cli.main import main


@pytest.mark.parametrize("world", ["sqlite", "postgres"], indirect=True)
def test_any_name_of_a_column_stays_a_name(configured, world):
    names = ["collation", "lateral", "returning", "nothing", "50% off", "a:b", 'x"y', "Größe"]
    columns = ", ".join(f"""1 as "{name.replace('"', '""')}\"""" for name in names)
    world.put(1, "A walnut.")
    query = f"select body, readers, {columns} from {world.table}"
    engine = configured(world.settings | {"query": query, "id": "returning", "cursor": "lateral"})
    assert counts(engine.ingest()) == (1, 0, 0, 0)
    reply = engine.search("walnut", mode="keyword", where=[f"{name}=1" for name in names], max_age="0s")
    assert (len(reply["results"]), reply["notes"]) == (1, [])


@pytest.mark.parametrize("world", ["postgres"], indirect=True)
def test_times_that_python_has_no_value_for_are_text(configured, world):
    odd = {"infinity": "timestamptz", "-infinity": "timestamp", "20231-01-01": "date", "24:00:00": "time"}
    columns = ", ".join(f"'{value}'::{kind} as a_{kind}" for value, kind in odd.items())
    query = f"select *, {columns}, array['infinity', date '2026-03-04'] as days from {world.table}"
    world.put(1, "A walnut.", at="infinity")
    engine = configured(world.settings | {"query": query})
    assert counts(engine.ingest()) == (1, 0, 0, 0)
    fields = engine.fetch("1")["metadata"]
    assert ([fields[f"a_{kind}"] for kind in odd.values()], fields["days"]) == ([*odd], ["infinity", "2026-03-04"])
    world.put(2, "A zeppelin.")
    assert counts(engine.ingest()) == (1, 0, 1, 0)


@pytest.mark.parametrize("world", ["sqlite"], indirect=True)
def test_sqlite_text_that_is_not_utf_8_is_read(configured, world):
    world.put(1, "A walnut.")
    world.run("UPDATE notes SET body = CAST(? AS text)", "A zeppelin café.".encode("cp1252"))
    engine = configured(world.settings)
    engine.ingest()
    assert by_keyword(engine, "zeppelin") == ["1"]


def test_a_page_break_prints_as_a_break(tmp_path, index, engine, capsys):
    engine.ingest(write_files(tmp_path / "papers", {"a.pdf": pdf(["First page.", "Second page."])}))
    assert main(["fetch", "a.pdf", "--index", str(index), "--model", MODEL]) == 0
    assert [*filter(None, capsys.readouterr().out.split("\n"))][1:] == ["First page.", "Second page."]
