import json

import pytest

from samples import pdf
from support import by_keyword, found, inline, prose, write_files
from whyrank.access import Caller
from whyrank.errors import InvalidInputError, NotFoundError
from whyrank.replies import size_of

MODES = ["hybrid", "keyword", "vector"]


def test_a_hit_carries_its_place_its_text_and_both_ranks(indexed_handbook):
    reply = indexed_handbook.search("repay returned items")
    hit = reply["results"][0]
    assert (reply["match"], reply["notes"]) == ("strong", [])
    assert list(hit) == ["id", "document", "source", "title", "url", "location", "text", "score", "ranks", "modified"]
    assert (hit["document"], hit["source"], hit["location"]) == ("billing/refunds.md", "handbook", "lines 5-7")
    assert (hit["title"], hit["ranks"]) == ("Refunds > Partial refunds", {"keyword": 1, "vector": 1})
    assert hit["text"].startswith("## Partial refunds\n\nWhen only")
    assert hit["url"].startswith("file:///") and hit["url"].endswith("/handbook/billing/refunds.md")


def test_meaning_finds_what_shares_no_word_with_the_query(indexed_handbook):
    assert by_keyword(indexed_handbook, "Italian dinner recipe") == []
    hit = indexed_handbook.search("Italian dinner recipe")["results"][0]
    assert (hit["document"], hit["ranks"]) == ("kitchen.txt", {"vector": 1})


def test_nonsense_is_no_match(indexed_handbook):
    reply = indexed_handbook.search("purple walrus tax")
    assert reply["match"] == "none"
    assert "Nothing fits" in reply["notes"][0]


def test_punctuation_alone_is_no_match_for_a_note_of_one_word(engine):
    engine.ingest(documents=inline({"a": "Milk", "b": "Whisk the eggs with the sugar.", "c": "Bake it for an hour."}))
    assert {engine.search(query, mode=mode)["match"] for query in ("(", "->") for mode in MODES} == {"none"}
    assert [found(engine, "milk", mode=mode)[0] for mode in MODES] == ["a"] * 3


def test_an_empty_index_is_a_success_with_a_hint(engine):
    reply = engine.search("anything")
    assert (reply["results"], reply["match"]) == ([], "none")
    assert "Name a folder to search" in reply["notes"][0]


@pytest.mark.parametrize("fusion", ["auto", "rrf", "convex"])
def test_alpha_moves_the_order_from_one_list_to_the_other(indexed_handbook, fusion):
    query = "cooking spaghetti sauce on Tuesdays"
    assert found(indexed_handbook, query, fusion=fusion, alpha=0) == by_keyword(indexed_handbook, query)
    assert found(indexed_handbook, query, fusion=fusion, alpha=1) == found(indexed_handbook, query, mode="vector")
    assert by_keyword(indexed_handbook, query)[0] != found(indexed_handbook, query, mode="vector")[0]


def test_rrf_scores_follow_from_the_ranks_shown(indexed_handbook):
    for hit in indexed_handbook.search("refund of an invoice", fusion="rrf", rrf_k=7)["results"]:
        assert hit["score"] == pytest.approx(sum(1 / (7 + rank) for rank in hit["ranks"].values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "  "}, "The query is empty"),
        ({"query": "x" * 20_001}, "at most 20000"),
        ({"query": "\ud800"}, "query"),
        ({"limit": 0}, "limit"),
        ({"alpha": float("nan")}, "alpha"),
        ({"mode": "fuzzy"}, "'hybrid', 'keyword' or 'vector'"),
        ({"filter": "x"}, "Unknown argument filter. Valid ones: alpha, "),
        ({"sources": ["wiki"]}, "Unknown source wiki. Valid ones: handbook."),
        ({"where": ["colour=red"]}, "Unknown field colour. Valid ones: modified, path, title, type."),
        ({"where": ["type"]}, "such as status=open"),
        ({"where": ["type=>md"]}, "such as status=open"),
        ({"where": ["type=md AND path=x"]}, "several conditions"),
        ({"where": ["type='md' AND path='x'"]}, "several conditions"),
        ({"where": ["path~" + "{a,b}" * 40]}, "up to 64 patterns"),
        ({"where": ["modified>yesterday"]}, "needs a date"),
        ({"where": ["Modified>yesterday"]}, "needs a date"),
        ({"where": ["modified>2026-13-01"]}, "needs a date"),
        ({"max_age": "soon"}, "such as 0s, 5m"),
    ],
)
def test_bad_input_names_the_cause(indexed_handbook, options, message):
    with pytest.raises(InvalidInputError, match=message):
        indexed_handbook.search(**{"query": "refund", **options})


def test_filters_compare_text_numbers_dates_lists_and_globs(engine):
    tickets = {
        "docs/a.md": {
            "status": "Open",
            "priority": 2,
            "tags": ["db", "ui"],
            "due": "2026-10-01T23:00:00Z",
            "v": "3.10",
        },
        "docs/deep/b.md": {"status": "closed", "priority": 10, "due": "2026-10-02", "v": "3.1", "urgent": True},
        "src/[id].py": {"status": "it's new", "priority": "3", "modified": "0001-01-01T00:00:00Z", "n": 2**60 + 1},
    }
    engine.ingest(documents=[{"id": k, "text": f"ticket {k}", "metadata": v} for k, v in tickets.items()])
    a, b, c = tickets
    for where, expected in [
        (["status=open"], {a}),
        (["status = open", "status='closed'"], {a, b}),
        (["status=it's new"], {c}),
        (["status!=open"], {b, c}),
        (["status=x' OR '1'='1"], set()),
        (["priority>=3"], {b, c}),
        (["priority>2", "priority<10"], {c}),
        (["priority=2.0"], {a}),
        (["v=3.1"], {b}),
        ([f"n={2**60}"], set()),
        (["urgent=true"], {b}),
        (["tags=ui"], {a}),
        (["tags!=ui"], {b, c}),
        (["due=2026-10-01"], {a}),
        (["due>2026-10-01"], {b}),
        (["due<=2026-10-01"], {a}),
        (["due>=2026-10-02T00:30+02:00"], {a, b}),
        (["modified<2021-01-01"], {c}),
        (["path~docs/**"], {a, b}),
        (["path~docs/*"], {a}),
        (["path~**/b.*"], {b}),
        (["path~*.md"], {a, b}),
        (["path~src/[id].*"], {c}),
        (["path!~docs/**"], {c}),
        (["path!~deep", "path!~*.py"], {a}),
        (["tags!~u"], {b, c}),
        (["path!=docs/**"], {c}),
        (["path=docs/*", "path=src/**"], {a, c}),
        (["path~*.{py,txt}"], {c}),
        (["path~{docs/deep,src}/*.{md,py}"], {b, c}),
        (["status~{clos,new}"], {b, c}),
        (["status=*"], set()),
        (["status~clos"], {b}),
        (["type=py"], {c}),
        (["TYPE=.py"], {c}),
        (["status='<new> or a=b'"], set()),
        (["status~%"], set()),
        (["status~o_en"], set()),
        ('["type=.py"]', {c}),
    ]:
        assert set(found(engine, "ticket", where=where)) == expected, where


def test_a_filter_that_nothing_passes_shows_the_values_there_are(indexed_handbook):
    (note,) = indexed_handbook.search("refund", where="Type=markdown")["notes"]
    assert note.startswith("No document passes the filters. Values of type include: md; ")


def test_a_path_that_counts_from_elsewhere_gets_the_filter_that_was_meant(engine, tmp_path):
    folder = write_files(tmp_path / "Repo", {"src/app/serve/a.py": "walnut", "src/b.py": "walnut()"})
    engine.ingest(folder)
    for written, meant in [
        ("path~serve/**", "path~**/serve/**"),
        ("path=src/app", "path~src/app/**"),
        ("path=a.py", "path~**/a.py"),
        (f"path~{folder.as_posix()}/src/app/**", "path~src/app/**"),
    ]:
        assert engine.search("walnut", where=written)["notes"][-1].endswith(f"try {meant}")
        assert found(engine, "walnut", where=meant) == ["src/app/serve/a.py"]
    assert "Values of path" in engine.search("walnut", where=["path~src/**", "type=md"])["notes"][-1]


def test_an_unknown_field_is_put_down_to_a_source_that_is_not_read_yet(configured, tmp_path):
    engine = configured({"type": "sql", "url": f"sqlite:///{tmp_path / 'a.db'}", "query": "select * from tickets"})
    with pytest.raises(InvalidInputError, match=r"Unknown field status\. .* notes has not been read to its end"):
        engine.search("refund", where="status=open")


def test_filters_apply_before_the_top_is_taken(engine):
    strong = [{"id": f"a{n}", "text": f"walnut walnut {n}", "metadata": {"side": "a"}} for n in range(5000)]
    weak = [{"id": f"b{n}", "text": f"{prose(n, 40)} walnut", "metadata": {"side": "b"}} for n in range(3)]
    engine.ingest(documents=strong, source="A")
    engine.ingest(documents=weak, source="B")
    for mode in MODES:
        for narrowing in ({"sources": ["B"]}, {"where": ["side=b"]}):
            assert sorted(found(engine, "walnut", mode=mode, **narrowing)) == ["b0", "b1", "b2"]


@pytest.mark.parametrize("mode", MODES)
def test_one_long_document_does_not_crowd_out_the_others(engine, mode):
    book = "\n\n".join(f"## Walnut {n}\n\nwalnut walnut" for n in range(150))
    engine.ingest(documents=inline({"book": book, "aside": f"{prose(1, 60)} walnut"}))
    assert found(engine, "walnut", mode=mode) == ["book", "book", "aside"]
    assert found(engine, "walnut", mode=mode, per_document=1) == ["book", "aside"]


def test_copies_fold_into_one_hit(engine):
    engine.ingest(documents=inline({"one": "The same licence text.", "two": "The same licence text."}))
    (hit,) = engine.search("licence")["results"]
    assert (hit["document"], hit["also_in"]) == ("one", [{"document": "two", "source": "inline"}])


def test_replies_keep_within_the_budget_and_say_what_was_cut(engine):
    texts = {f"d{n}": f'{prose(n, 90)}\n"引用"\tThe needle is here.\n{prose(-n, 90)}' for n in range(60)}
    engine.ingest(documents=inline(texts))
    shrunk = engine.search("needle", limit=10)
    assert len(shrunk["results"]) == 10
    assert all("The needle is here." in hit["text"] and hit["text"][0] == "…" for hit in shrunk["results"])
    assert all(hit["location"] == "lines 2-3" for hit in shrunk["results"])
    assert "cut to fit max_tokens" in shrunk["notes"][0]
    for max_tokens in (100, 300, 2000, 5000):
        reply = engine.search("needle", limit=50, max_tokens=max_tokens)
        assert size_of(reply) <= 3 * max_tokens
        assert any("Left out" in note for note in reply["notes"]) == (len(reply["results"]) < 50)


def test_a_long_trail_of_headings_is_cut_before_its_hit_is_dropped(engine):
    headings = "".join(f"{'#' * level} {level}{'見' * 199}\n\nText.\n\n" for level in range(1, 7))
    engine.ingest(documents=inline({"deep": f"{headings}A zeppelin."}))
    reply = engine.search("zeppelin", mode="keyword", max_tokens=400)
    (hit,) = reply["results"]
    assert size_of(reply) <= 1200 and hit["title"].endswith("…") and "zeppelin" in hit["text"]
    assert "cut to fit" in reply["notes"][0]
    assert size_of(engine.fetch(hit["id"], max_tokens=400)) <= 1200


def test_a_passage_keeps_its_id_through_edits_elsewhere(engine, handbook):
    engine.ingest(handbook)
    before = engine.search("A1932")["results"][0]
    file = handbook / "billing/refunds.md"
    file.write_text(file.read_text().replace("Customers", "A new opening.\n\nCustomers"))
    engine.ingest(handbook)
    after = engine.search("A1932")["results"][0]
    assert (after["id"], after["location"]) == (before["id"], "lines 7-9")


def test_fetch_gives_a_passage_with_its_surroundings_and_a_document_in_pages(engine):
    text = "\n\n" + "\n\n".join(f"## Part {n}\n\n{prose(n, 50)} 日本語 mark{n}x" for n in range(40)) + "\n"
    engine.ingest(documents=[{"id": "long", "text": text, "metadata": {"team": "ops"}, "url": "https://example.com/l"}])
    hit = engine.search("mark20x", mode="keyword")["results"][0]
    around = engine.fetch(hit["id"], max_tokens=800)
    assert "mark19x" in around["text"] and hit["text"] in around["text"] and "mark21x" in around["text"]
    assert (around["metadata"], around["url"]) == ({"team": "ops"}, "https://example.com/l")
    pages, offset = [], 0
    while offset is not None:
        page = engine.fetch("long", offset=offset, max_tokens=400)
        assert size_of(page) <= 1200
        assert page["location"].split()[1].split("-")[0] == str(1 + text.count("\n", 0, offset))
        pages.append(page["text"])
        offset = page["next_offset"]
    assert "".join(pages) == text
    with pytest.raises(InvalidInputError, match="past the document's end"):
        engine.fetch("long", offset=len(text) + 1)


def test_fetch_starts_at_a_line_a_page_or_a_row(engine, tmp_path):
    lines = ["" if n % 7 == 0 else f"    line{n} {prose(n, 8)}" for n in range(1, 101)]
    rows = "".join(f"dish{n},{n}\n" for n in range(2, 300))
    files = {"a.txt": "\n".join(lines), "b.csv": f"Dish,Minutes\n{rows}", "c.pdf": pdf(["One.", "", "Three.", "Four."])}
    engine.ingest(write_files(tmp_path / "notes", files))
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line):
        page = engine.fetch("a.txt", at=number, max_tokens=200)
        assert page["text"].split("\n")[0] == line and page["location"].split()[1].split("-")[0] == str(number)
    assert engine.fetch("b.csv", at=250)["text"].startswith("Dish: dish250;")
    page = engine.fetch("c.pdf", at=3)
    assert (page["text"].split(), page["location"]) == (["Three.", "Four."], "pages 3-4")
    assert engine.fetch("a.txt", at=50, offset=0)["offset"] == 0
    with pytest.raises(InvalidInputError, match="ends at line 100"):
        engine.fetch("a.txt", at=101)


def test_fetch_names_the_folders_that_an_id_lacks(indexed_handbook):
    with pytest.raises(NotFoundError, match=r"Did you mean billing/refunds\.md\?"):
        indexed_handbook.fetch("refunds.md")


def test_fetch_leaves_out_metadata_that_would_break_its_budget(engine):
    engine.ingest(documents=[{"id": "a", "text": "walnut", "metadata": {"k": ["x" * 100] * 20}}])
    page = engine.fetch("a", max_tokens=200)
    assert (page["text"], page["metadata"]) == ("walnut", {}) and "metadata was left out" in page["notes"][0]


def test_an_id_that_fits_several_documents_lists_them(engine, tmp_path):
    engine.ingest([write_files(tmp_path / name, {"README.md": f"About {name}"}) for name in ("alpha", "beta")])
    with pytest.raises(InvalidInputError, match=r"README\.md in alpha, README\.md in beta"):
        engine.fetch("README.md")
    assert engine.fetch("README.md", source="beta")["text"] == "About beta"
    assert engine.fetch(str(tmp_path / "alpha/README.md"))["text"] == "About alpha"
    with pytest.raises(NotFoundError, match="search again"):
        engine.fetch("nothing")


def test_the_url_that_a_hit_is_given_names_its_document(engine):
    for source in ("my notes", "other"):
        engine.ingest(documents=inline({"a/50% b?": f"A walnut in {source}"}), source=source)
    for hit in engine.search("walnut")["results"]:
        assert hit["url"].startswith("whyrank:") and engine.fetch(hit["url"])["text"] == hit["text"]
        with pytest.raises(NotFoundError):
            engine.fetch(hit["url"], caller=Caller("kit"))


def test_a_reply_survives_json(indexed_handbook):
    reply = indexed_handbook.explain_ranking("refund", "kitchen.txt", limit=1)
    assert json.loads(json.dumps(reply, allow_nan=False)) == reply
