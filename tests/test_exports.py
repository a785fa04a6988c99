import json

import pytest

from support import by_keyword, counts, indexed, reasons, write_files
from whyrank.access import Caller

ROWS = [
    {"key": "007", "subject": "Crème brûlée", "body": "A walnut,\nchopped.", "priority": 2},
    {"key": "8", "subject": "Tea", "body": "Hot.", "priority": 1},
]
CSV = 'key,subject,body,priority\n007,Crème brûlée,"A walnut,\nchopped.",2\n8,Tea,Hot.,1\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def export(configured, tmp_path):
    def open_(name, content, **more):
        write_files(tmp_path / "exports", {name: content})
        return configured({"path": f"exports/{name}", "id": "key", "title": "subject", "text": ["body"], **more})

    return open_


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CSV),
        ("t.csv", CSV.replace("\n", "\r\n").encode("utf-16")),
        (
            "t.csv",
            "Exported today\n\n"
            + CSV.replace("key,subject", " Key ,SUBJECT").replace(",", ";").replace("t;\n", "t,\n")
            + ";;;\n",
        ),
        ("t.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
        ("t.json", JSONL),
        ("t.json", json.dumps({"count": 2, "tickets": ROWS}, indent=2)),
    ],
    ids=range(6),
)
def test_an_export_as_people_save_it_gives_one_document_a_row(export, name, content):
    engine = export(name, content)
    assert counts(engine.ingest()) == (2, 0, 0, 0)
    page = engine.fetch("007")
    assert (page["title"], page["text"], page["metadata"]) == (
        "Crème brûlée",
        "A walnut,\nchopped.",
        {"key": "007", "priority": 2},
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CSV + "9,Cake,Sweet, very,1\n", "t.csv: row 4 has more cells than the header"),
        ("t.csv", CSV + '9,Cake,"Never closed,1\n', "Check its quotation marks"),
        ("t.csv", CSV.replace("body", "text"), "The key text names 'body', which is no column"),
        ("t.jsonl", JSONL + '{"key": 9, "bo', "t.jsonl: line 3 is not valid JSON"),
    ],
    ids=range(4),
)
def test_a_broken_export_names_the_place_and_deletes_nothing(export, index, name, content, message):
    export(name, (CSV + "5,Old,Old.,1\n") if name == "t.csv" else JSONL + '{"key": 5, "body": "Old."}').ingest()
    assert message in export(name, content).ingest()["error"]
    assert indexed(index) == ["007", "5", "8"]


def test_rows_without_an_id_of_their_own_are_reported(export):
    job = export("t.csv", CSV + "8,Again,Again.,1\n,None,None.,1\n").ingest()
    assert reasons(job) == {"(row 4)": "row that repeats an id", "(row 5)": "row without an id"}


def test_a_row_that_lacks_its_readers_is_private_and_null_inherits(export):
    rows = [{"key": 1, "who": ["user:kit"]}, {"key": 2, "who": None}, {"key": 3}, {"key": 4, "who": []}]
    lines = "\n".join(json.dumps(row | {"subject": "", "body": f"walnut {row['key']}"}) for row in rows)
    engine = export("t.jsonl", lines, readers_column="who", readers=["everyone"])
    engine.ingest()
    assert sorted(by_keyword(engine, "walnut", caller=Caller("kit"))) == ["1", "2"]


def test_in_a_folder_rows_go_by_their_file_and_other_files_stay_whole(configured, tmp_path, index):
    write_files(tmp_path / "exports", {"a.csv": CSV, "b.jsonl": JSONL, "notes.md": "Notes."})
    configured({"path": "exports", "id": "key", "text": "body"}).ingest()
    assert indexed(index) == ["a.csv/007", "a.csv/8", "b.jsonl/007", "b.jsonl/8", "notes.md"]


def test_numbers_and_dates_as_spreadsheets_write_them_compare_or_get_a_note(export):
    cells = [
        "1250.5;2026-03-14",
        "1.250,50;14.03.2026",
        "$1,250.50;14 Mar 2026",
        "1\xa0250,5;2026/03/14",
        "1,250;03/04/2026",
    ]
    engine = export(
        "t.csv",
        "key;subject;body;PRICE;Opened\n" + "".join(f"{n};;walnut {n};{cell}\n" for n, cell in enumerate(cells)),
    )
    engine.ingest()
    reply = engine.search("walnut", mode="keyword", where=["price>1250", "opened=2026-03-14"])
    assert sorted(hit["document"] for hit in reply["results"]) == ["0", "1", "2", "3"]
    assert reply["notes"] == [
        "The filter cannot compare values of PRICE such as '1,250'. Each must be a number such as 1234.5.",
        "The filter cannot compare values of Opened such as '03/04/2026'. Each must be a date such as 2026-10-01.",
    ]


def test_columns_of_one_name_are_all_kept(export):
    engine = export("t.csv", "key,subject,body,body,label,label,\n1,A,First.,Second.,x,y,z\n")
    engine.ingest()
    page = engine.fetch("1")
    assert (page["text"], page["metadata"]) == ("First.\n\nSecond.", {"key": "1", "label": ["x", "y"], "column 7": "z"})


def test_one_stray_file_in_a_folder_holds_up_no_other(configured, tmp_path):
    write_files(tmp_path / "exports", {"a.csv": CSV, "other.csv": "x,y\n1,2\n"})
    engine = configured({"path": "exports", "id": "key", "text": "body"})
    assert "which is no column" in reasons(engine.ingest())["other.csv/"]
    write_files(tmp_path / "exports", {"a.csv": CSV.replace("8,Tea,Hot.,1\n", "")})
    assert counts(engine.ingest()) == (0, 0, 1, 1)


def test_the_rows_of_a_file_that_becomes_ignored_go_however_many_they_are(configured, tmp_path):
    write_files(tmp_path / "exports", {"a.csv": "id,body\n" + "".join(f"{n},walnut\n" for n in range(30))})
    engine = configured({"path": "exports", "text": "body"})
    engine.ingest()
    write_files(tmp_path / "exports", {".gitignore": "a.csv"})
    assert engine.ingest()["removed"] == 30
