"""What a search, a fetch or an explanation says where its plain answer would mislead."""

import pytest

from support import by_keyword, inline, prose, write_files
from whyrank.access import Caller
from whyrank.errors import InvalidInputError, NotFoundError

TICKETS = {
    "a": {"cost": 500, "due": "2025-06-15", "size": 9, "assignee": "kit", "customer": "Globex Ltd"},
    "b": {"cost": 1500.5, "due": "2026-03-14T09:00:00Z", "size": "big", "assignee": "null", "customer": "Initech"},
    "c": {"cost": 20_000, "due": "2026-03-15"},
}


@pytest.fixture
def tickets(engine):
    readers = {"a": ["user:kit"], "b": ["user:sam"], "c": ["user:kit"]}
    engine.ingest(
        documents=[
            {"id": id_, "text": f"walnut {id_}", "metadata": fields, "readers": readers[id_]}
            for id_, fields in TICKETS.items()
        ]
    )
    return engine


def test_a_filter_takes_null_and_what_can_be_read_only_one_way(tickets):
    for where, expected in [
        (["assignee=null"], "bc"),
        (["assignee!=NULL"], "a"),
        (['assignee="null"'], "b"),
        (["assignee=null", "assignee=kit"], "abc"),
        (["cost>$1,000.00"], "bc"),
        (["due>14.03.2026"], "c"),
        (["due<=14 Mar 2026"], "ab"),
        (["due<=2025-06"], "a"),
        (["due=2026-03"], "bc"),
        (["due=14.03.2026"], "b"),
        (["cost=1,500.50"], "b"),
        (["due!=2026-03"], "a"),
        (["due>2025-12", "due>=2026-03"], "bc"),
    ]:
        assert "".join(sorted(by_keyword(tickets, "walnut", where=where))) == expected, where


def test_numbers_and_dates_are_never_silently_ordered_as_text(tickets):
    for where in ("cost>1,000", "cost<2026-01-01"):
        with pytest.raises(InvalidInputError, match="cost needs a number such as"):
            tickets.search("walnut", where=where)
    for where in ("due<=June", "due>=2026", "due<last week"):
        with pytest.raises(InvalidInputError, match="due needs a date such as"):
            tickets.search("walnut", where=where)
    assert "compares size as text" in tickets.search("walnut", where="size>1,000")["notes"][0]
    assert tickets.search("walnut", where="customer>h")["notes"] == []
    with pytest.raises(InvalidInputError, match="It holds a NUL character"):
        tickets.search("walnut", where="cost=\0")
    with pytest.raises(InvalidInputError, match="must be written like notes"):
        tickets.ingest(documents=inline({"a": "b"}), source="team/notes")


def test_a_word_that_stands_only_in_a_field_is_said_to(tickets):
    def hints(query, **options):
        return [note for note in tickets.search(query, **options)["notes"] if "is a value" in note]

    assert hints("Globex Ltd")[0].startswith("'globex ltd' is a value of the field customer")
    assert hints("walnuts for Initech")[0].startswith("'initech' is a value of the field customer")
    assert hints("Initech", caller=Caller("sam"))
    assert hints("Initech", caller=Caller("kit")) == hints("Initech", where="customer=initech") == []


def test_hits_that_per_document_holds_back_are_owned_up_to(engine):
    engine.ingest(documents=inline({"manual": "".join(f"# Part {n}\n\nzeppelin {prose(n, 9)}\n\n" for n in range(4))}))
    assert "raise per_document" in engine.search("zeppelin", mode="keyword")["notes"][0]
    for options in ({"limit": 2}, {"per_document": 4}):
        assert engine.search("zeppelin", mode="keyword", **options)["notes"] == []


def test_a_name_with_a_place_is_the_passage_there_except_for_forget(indexed_handbook):
    engine = indexed_handbook
    for name in ("billing/refunds.md:7", "billing/refunds.md:7:12", "billing/refunds.md#L5-L7"):
        assert engine.fetch(name)["title"] == "Refunds > Partial refunds"
        assert engine.explain_ranking("money back", name)["target"]["location"] == "lines 5-7"
    for name in ("billing/refunds.md:70", "refunds.md:7"):
        with pytest.raises(NotFoundError, match=r"Did you mean billing/refunds\.md\?"):
            engine.fetch(name)
    with pytest.raises(NotFoundError):
        engine.forget("billing/refunds.md:7")


def test_a_folder_and_a_skipped_file_are_not_taken_for_misspellings(engine, handbook):
    engine.ingest(write_files(handbook, {"ops/empty.py": "", ".github/ci.yml": "on: push"}))
    assert "That is a folder. Name a document in it, such as ops/" in engine.explain_ranking("day", "ops/")["summary"]
    with pytest.raises(NotFoundError, match="That is a folder"):
        engine.fetch("billing")
    with pytest.raises(NotFoundError, match=r"ops/empty\.py was skipped: no text"):
        engine.fetch("ops/empty.py")
    assert "!.github/ in .whyrankignore" in engine.explain_ranking("push", ".github/ci.yml")["summary"]
    with pytest.raises(NotFoundError, match="No passage or document"):
        engine.fetch("ops/empty.py", caller=Caller("kit"))


def test_a_cut_hit_for_a_name_starts_at_its_definition(engine, tmp_path):
    helper = f'def _rows(table):\n    """For get_row_or_404. {prose(1, 55)}"""\n\n\n'
    code = f'{helper}def get_row_or_404(table):\n    """{prose(2, 90)}"""\n'
    engine.ingest(write_files(tmp_path / "code", {"rows.py": code}))
    (hit,) = engine.search("get_row_or_404", max_tokens=250)["results"]
    assert hit["text"].startswith("…def get_row_or_404(table):") and hit["location"] == "lines 5-6"
    engine.ingest(
        write_files(tmp_path / "code", {"load.py": f'def load(yaml):\n    """{prose(3, 150)} config.yaml"""'})
    )
    assert "config.yaml" in engine.search("config.yaml", max_tokens=250, limit=1)["results"][0]["text"]


def test_a_cut_hit_shows_the_line_that_holds_the_query_rather_than_its_scattered_words(engine):
    scattered = "If rows are locked, wait.\nElse skip.\nOffsets are not supported.\n"
    text = f"{scattered}{prose(1, 120)}\nSKIP LOCKED is not supported.\n{prose(2, 60)}"
    engine.ingest(documents=inline({"errors": text}))
    (hit,) = engine.search("SKIP LOCKED is not supported", max_tokens=250)["results"]
    assert "SKIP LOCKED is not supported." in hit["text"] and "Offsets" not in hit["text"]


def test_path_filters_that_do_not_do_what_was_meant_say_what_would(engine, tmp_path):
    root = write_files(tmp_path / "code", {"app/tests/a.md": "walnut a", "app/core/b.md": "walnut b"})
    engine.ingest(root)

    def notes(*where):
        return " ".join(engine.search("walnut", mode="keyword", where=where)["notes"])

    assert notes("path!~tests/**").endswith("try path!~**/tests/**")
    assert notes("path!=app/tests/").endswith("try path!~app/tests/**")
    assert notes(f"path!~{root.as_posix()}/app/tests/**").endswith("try path!~app/tests/**")
    assert notes("path!~app/tests/**") == notes("path!~vendor/**") == notes("path~{app/tests/**,app/core/**}") == ""
    engine.ingest(documents=inline({"ticket": "walnut"}))
    assert "ticket" not in str(engine.search("walnut", where="path~nowhere/**", sources=["code"])["notes"])
    assert "write them as one: {a,b}" in notes("path~app/tests/**", "path~app/core/**")


def test_an_anchor_does_not_hide_a_page(engine):
    engine.ingest(documents=[{"id": "a", "text": "walnut", "url": "https://example.com/a"}])
    assert engine.fetch("https://example.com/a#nuts")["document"] == "a"
