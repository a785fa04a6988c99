import json
import os
import time
from contextlib import closing
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import psutil
import pytest

import samples
from servers import program
from support import MODEL, by_keyword, config_file, counts, reasons, wait_until, write_files
from whyrank.access import Caller
from whyrank.chunking.passages import split
from whyrank.engine import Engine
from whyrank.extraction import extractor, packed
from whyrank.extraction.extracted import Content, Extracted, RefusedError
from whyrank.extraction.formats import extract
from whyrank.records import Document, File
from whyrank.text import clean
from whyrank.workers import Workers

PAGE = """<title>Kitchen manual - Example Inc</title><header><a href="/">Zeppelin home</a></header><nav>Zeppelin menu</nav>
<div class="has-sidebar"><ul class="sidebar"><li><a href="a">Zeppelin</a><li><a href="b">Zeppelin</a></ul>
<h1>Kitchen manual</h1><h2>Baking</h2><p>The <a href="x">walnut</a> cake<br>needs an hour.<script>zeppelin()</script></div>
<footer>Zeppelin Inc</footer>"""
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ["# Baking\n"]},
        {
            "cell_type": "code",
            "source": "# oven\nbake()",
            "outputs": [{"data": {"image/png": "zeppelin", "text/plain": ["walnut cake"]}}],
        },
    ]
}
TABLE = 'Name,Team,Note\nZoë,Café,"walnut, cake"\nKit,Ops,tea\n'


def text_of(name, data):
    return extract(Content(data if isinstance(data, bytes) else data.encode(), name.rpartition(".")[2])).text


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    files = {
        "a.pdf": samples.pdf(["Contents.", "", "The walnut cake needs an hour."]),
        "a.docx": samples.docx(),
        "a.pptx": samples.pptx(),
        "a.xlsx": samples.xlsx(),
        "a.odt": samples.odt(),
        "a.epub": samples.epub(),
        "a.eml": samples.eml(),
        "a.rtf": rb"{\rtf1\ansi{\fonttbl{\f0 Zeppelin;}}The {\b walnut} cake is cr\'e8me \u-10179?\u-8704?.\par}",
        "a.csv": TABLE,
        "a.html": PAGE,
        "a.ipynb": json.dumps(NOTEBOOK),
        "a.json": json.dumps({"dish": "crème\nwalnut cake"}),
        "a.jsonl": '{"dish": "tea"}\n{"dish": "\\u0077alnut cake \\ud83d"}\n',
        "a.md": "---\ntitle: Baking\ntags: [cake, no]\nversion: 3.10\npriority: 2\ntype: recipe\nreaders: [everyone]\n---\nA walnut.",
        "scan.pdf": samples.scanned_pdf("The dolphin swims beside the boat."),
        "locked.pdf": samples.locked_pdf(),
        "locked.docx": b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
        "locked.epub": samples.epub(encryption='<encryption><CipherReference URI="book/a%20.xhtml"/></encryption>'),
        "cut.xlsx": samples.xlsx()[:900],
        "cut.pdf": b"%PDF-1.4 and no more",
        "~$a.docx": b"owner",
        "pictures.pptx": samples.pptx_of_pictures(),
        "app.html": "<title>Shop</title><div id=root></div><script>fill()</script>",
    }
    root = tmp_path_factory.mktemp("shelf")
    with Engine(root / "index", model=MODEL, config=config_file(root, {}, ocr=False)) as engine:
        engine.ingest(write_files(root / "files", files))
        yield engine


@pytest.mark.parametrize(
    ("name", "title", "location", "text"),
    [
        ("a.pdf", "a.pdf", "page 3", "The walnut cake needs an hour."),
        (
            "a.docx",
            "Kitchen manual > Baking",
            "lines 1-5",
            "# Kitchen manual\n\n## Baking\n\nThe walnut cake needs an hour.",
        ),
        (
            "a.pptx",
            "Kitchen manual > Baking",
            "slide 3",
            "## Baking\n\nThe walnut cake needs an hour.\n\nMention the zeppelin.",
        ),
        (
            "a.xlsx",
            "a.xlsx > Baking",
            "rows 1-4",
            "# Baking\nOven times\n\nDish; Minutes; Since\nDish: walnut cake; Minutes: 60; Since: 2026-01-01",
        ),
        ("a.odt", "Baking", "lines 1-3", "# Baking\n\nThe walnut cake needs an hour."),
        ("a.epub", "Kitchen manual > Baking", "lines 5-7", "# Baking\n\nThe walnut cake needs an hour."),
        ("a.rtf", "a.rtf", "line 1", "The walnut cake is crème 😀."),
        (
            "a.csv",
            "a.csv",
            "rows 1-3",
            "Name; Team; Note\nName: Zoë; Team: Café; Note: walnut, cake\nName: Kit; Team: Ops; Note: tea",
        ),
        (
            "a.html",
            "Kitchen manual > Baking",
            "lines 1-6",
            "# Kitchen manual\n\n## Baking\n\nThe walnut cake\nneeds an hour.",
        ),
        ("a.ipynb", "Baking", "lines 1-10", "# Baking\n\n```\n# oven\nbake()\n```\n\n```\nwalnut cake\n```"),
        ("a.json", "a.json", "lines 1-3", '{\n  "dish": "crème walnut cake"\n}'),
        ("a.jsonl", "a.jsonl", "lines 1-2", '{"dish": "tea"}\n{"dish": "walnut cake ?"}'),
    ],
)
def test_each_format_gives_its_text_title_and_place(shelf, name, title, location, text):
    (hit,) = shelf.search("walnut", mode="keyword", where=f"path={name}")["results"]
    assert (hit["title"], hit["location"], hit["text"]) == (title, location, text)


def test_navigation_fonts_pictures_and_deleted_text_are_not_indexed(shelf):
    assert sorted(by_keyword(shelf, "zeppelin", limit=20)) == ["a.docx", "a.eml", "a.pptx"]


def test_a_mail_has_its_subject_people_and_attachments_but_no_secret_file(shelf):
    (hit,) = shelf.search("walnut", mode="keyword", where="from=kitchen@example.com")["results"]
    assert (hit["title"], by_keyword(shelf, "dolphin")) == ("Crème and baking", [])


def test_front_matter_becomes_fields_as_written_and_grants_nothing(shelf):
    where = ["tags=no", "version=3.10", "priority>=2", "type=recipe"]
    assert by_keyword(shelf, "walnut", where=where) == by_keyword(shelf, "walnut", where="type=md") == ["a.md"]
    assert by_keyword(shelf, "walnut", where="version=3.1") == []
    assert shelf.search("walnut", caller=Caller("kit"))["results"] == []


@pytest.mark.parametrize(
    ("block", "fields"),
    [
        ('+++\nweight = 3\n[params]\nteam = "ops"\n+++\n', {"weight": 3, "params.team": "ops"}),
        ("\ufeff--- \r\ndraft: true\r\n--- \r\n", {"draft": True}),
        ("---\ntitle: a: b: [\n---\n", {}),
        ("---\na: &a [x, x]\nb: &b [*a, *a]\nc: &c [*b, *c]\n---\n", {}),
    ],
)
def test_front_matter_of_any_kind_leaves_the_file_readable(block, fields):
    assert extract(Content(f"{block}Text.".encode(), "md")).fields == fields


def test_what_cannot_be_read_shows_in_status_with_its_cause(shelf):
    assert reasons(shelf.status()["sources"][0]) == {
        "scan.pdf": 'scanned; OCR needs Tesseract and pip install ".[ocr]"',
        "locked.pdf": "encrypted; it needs a password",
        "locked.docx": "encrypted; it needs a password",
        "locked.epub": "encrypted with DRM",
        "cut.xlsx": "broken; not a valid XLSX file",
        "cut.pdf": "broken; not a valid PDF file",
        "~$a.docx": "generated file",
        "pictures.pptx": "no text",
        "app.html": "no text",
    }


def test_pages_and_rows_hold_in_excerpts_fetches_and_after_splitting_anew(engine, tmp_path):
    table = "Item,Note\n" + "".join(f"item{row},{'walnut' if row == 150 else 'plain'}\n" for row in range(2, 300))
    engine.ingest(write_files(tmp_path / "f", {"t.csv": table, "p.pdf": samples.pdf(["One.", "Two.", "A zeppelin."])}))
    hit = engine.search("walnut", mode="keyword", max_tokens=180)["results"][0]
    first = int(hit["location"].split()[1].partition("-")[0])
    assert hit["text"].removeprefix("…").startswith(f"Item: item{first};")
    page = engine.fetch("t.csv", offset=engine.fetch("t.csv", max_tokens=200)["next_offset"], max_tokens=200)
    rows = [int(line.split("item")[1].partition(";")[0]) for line in page["text"].splitlines()]
    assert (page["location"], engine.fetch("p.pdf")["location"]) == (f"rows {rows[0]}-{rows[-1]}", "pages 1-3")
    engine.reindex(passage_tokens=400)
    assert engine.search("zeppelin", mode="keyword")["results"][0]["location"] == "page 3"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.replace(",", ";").replace('"walnut; cake"', "walnut, cake"),
        lambda text: text.replace(",", "\t").replace('"walnut\t cake"', "walnut, cake"),
        lambda text: "sep=|\n" + text.replace(",", "|").replace("walnut| ", "walnut, "),
        lambda text: text.replace("\n", ",,\n") + ",,,,\n\n",
        lambda text: text.replace(",", ", ").replace("walnut,  ", "walnut,\n"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(save):
    assert text_of("t.csv", save(TABLE)) == text_of("t.csv", TABLE)


def test_a_table_without_a_header_names_no_columns():
    assert text_of("t.csv", "tea,1.5\ncake,2\n") == "tea; 1.5\ncake; 2\n"


def test_a_page_that_is_laid_out_with_tables_and_deep_nesting_keeps_its_text():
    page = (
        "<table><tr><td><h1>Top</h1><table><tr><th>Item<td>Price</table></table>" + "<div>" * 3000 + "# not a heading"
    )
    assert text_of("p.html", page) == "# Top\n\nItem | Price\n\n\\# not a heading\n"


def test_an_archive_that_unpacks_too_large_is_refused_unread(monkeypatch):
    monkeypatch.setattr(packed, "LARGEST_UNPACKED_MB", 1)
    with pytest.raises(RefusedError, match="larger than 1 MB when unpacked"):
        text_of("a.docx", samples.packed({"word/document.xml": " " * 2_000_000}))


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [("MOST_SECONDS", 0.8, "takes over 0.8 s to read"), ("MOST_MEMORY_MB", 120, "needs over 120 MB of memory")],
)
def test_a_file_past_a_limit_is_skipped_once_and_the_others_are_read(
    open_engine, tmp_path, monkeypatch, limit, value, reason
):
    monkeypatch.setattr(extractor, limit, value)
    engine = open_engine()
    folder = write_files(tmp_path / "f", {"a.html": "<p>x" * 7_000_000, "b.html": "<p>Fine.", "c.md": "Fine."})
    wait_until(lambda: time.time() - (folder / "c.md").stat().st_mtime > 0.05)
    job = engine.ingest(folder)
    assert (job["added"], reasons(job)) == (2, {"a.html": reason})
    monkeypatch.setattr(extractor.Extractor, "start", None)
    assert reasons(engine.ingest(folder)) == {"a.html": reason}


def test_workers_end_with_the_engine(engine, tmp_path):
    before = set(psutil.Process().children())
    engine.ingest(write_files(tmp_path / "f", {"a.html": "<p>Fine."}))
    workers = set(psutil.Process().children()) - before
    engine.close()
    assert workers and not any(worker.is_running() for worker in workers)


def test_a_scan_is_read_once_ocr_is_there(configured, tmp_path):
    pytest.importorskip("pytesseract", reason="Needs the ocr extra")
    program("tesseract", "Debian's tesseract-ocr")
    folder = write_files(tmp_path / "f", {"scan.pdf": samples.scanned_pdf("The dolphin swims beside the boat.")})
    os.utime(folder / "scan.pdf", (1e9, 1e9))
    assert configured(ocr=False).ingest(folder)["added"] == 0
    assert "OCR failed" in reasons(configured(ocr="nonesuch").ingest(folder))["scan.pdf"]
    engine = configured()
    assert counts(engine.ingest(folder)) == (1, 0, 0, 0)
    assert engine.fetch("scan.pdf")["text"] == "The dolphin swims beside the boat."


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<nav><a href=/>Home</a><div><h1>Guide</h1><p>Zebra.", "Home\n\n# Guide\n\nZebra.\n"),
        ("<div style='display:none'><p>Zebra.<p style='display: none'>Not this.</div>", "Zebra.\n"),
        ("<p>Items:<ul class=in-stock><li><a href=a>Tea</a><li><a href=b>Cake</a></ul>", "Items:\n\n- Tea\n- Cake\n"),
        ("<div><header><h2>Title</h2><p>Lead.</header><p>And the rest.</div>", "## Title\n\nLead.\n\nAnd the rest.\n"),
        (
            "<main>Hi</main><section>Far more text than the greeting has.</section>",
            "Hi\n\nFar more text than the greeting has.\n",
        ),
        ("<table><tr><th>Plan<th>SSO<th>Audit<tr><td>Free<td><td>yes</table>", "Plan | SSO | Audit\nFree | | yes\n"),
        ("<div class=has-sidebar><a href=a>Paper one</a> <a href=b>Paper two</a></div>", "Paper one Paper two\n"),
        ("<table><tr><td>or<td>||<td></table>", "or | ||\n"),
        ("<pre><div>one</div><div>two</div></pre>", "```\none\ntwo\n```\n"),
    ],
)
def test_content_that_looks_like_navigation_or_layout_is_kept(page, text):
    assert text_of("p.html", page) == text


@pytest.mark.parametrize(
    "frame",
    [
        "<div class=navheader><table><tr><th>Ovens<tr><td><a href=a>Prev</a><td>Chapter 2. Kitchen</table></div>",
        "<table summary='Navigation footer'><tr><td><a href=a><img alt=Prev></a><th>The whole manual</table>",
        "<div class=header><p>Next: <a href=a accesskey=n>Hobs</a>, Up: <a href=b accesskey=u>All</a></div>",
    ],
)
def test_a_generated_manual_loses_its_navigation_and_its_boxes_open_no_section(frame):
    page = "<h2>Ovens<span><a href='#ovens'>#</a></span></h2><div class=tip><h3>Tip</h3>Preheat.</div><p>Then bake."
    assert text_of("p.html", frame + page) == "## Ovens\n\nTip\n\nPreheat.\n\nThen bake.\n"


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("t.csv", "Report,Sales\n\nName,City,Qty,Price\nAnn,Paris,1,2\n", "Name: Ann; City: Paris; Qty: 1; Price: 2"),
        (
            "t.csv",
            "# exported, by, tool\n" + "\n" * 30 + "Region,1,2,3\nNorth,5,6,7\n",
            "Region: North; 1: 5; 2: 6; 3: 7",
        ),
        ("t.tsv", 'id\ttags,more,x\n1\t"Open\n2\ta,b,c\n', "id: 2; tags,more,x: a,b,c"),
        ("t.csv", 'name,city\n"Big" Joe,Oslo\n"Smith, J",Paris\n', "name: Smith, J; city: Paris"),
        ("t.xls", "<table><tr><td>Tea<td>2</table>", "Tea | 2"),
        (
            "a.rtf",
            rb"{\rtf1 Tea{\super\chftn}{\footnote\pard{\chftn}From {\i A\}}.\tab b}, hot}",
            "Tea [From A}.\tb], hot",
        ),
        ("a.log", b"Pulling\x1b[1A\x08\n" + b"\0" * 512 + b"Done.\n", "Done."),
        ("a.eml", b"\n" + b"To: a@\nContent-Type: text/plain; charset=iso-8859-1\n\nTotal \xa340", "Total £40"),
        ("a.eml", b"Subject: x\nContent-Type: text/plain; charset=gb2312\n\n" + "朱镕基".encode("gbk"), "朱镕基"),
        (
            "a.eml",
            "Subject: x\nContent-Disposition: attachment; filename=r.csv\n\nDish,Cost\ntea,2",
            "Dish: tea; Cost: 2",
        ),
    ],
)
def test_files_as_programs_really_write_them_end_in_the_right_text(name, content, text):
    assert text_of(name, content).splitlines()[-1] == text


def test_every_part_of_a_nested_mail_is_read():
    mixed = MIMEMultipart(
        "mixed", _subparts=[MIMEText("<p>Walnut", "html"), MIMEText("Pepper"), MIMEText("<p>Zebra", "html")]
    )
    body = MIMEMultipart("alternative", _subparts=[MIMEText("Walnut Zebra"), mixed])
    assert text_of("a.eml", bytes(MIMEMultipart("mixed", _subparts=[body, MIMEText("Footer")]))).split() == [
        "Walnut",
        "Pepper",
        "Zebra",
        "Footer",
    ]


def test_fields_equations_and_breaks_of_word_keep_their_text():
    math = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    more = f'<w:fldSimple w:instr="X"><w:r><w:t>Acme</w:t><w:br w:type="page"/></w:r></w:fldSimple><m:oMath {math}><m:sSup><m:e><m:r><m:t>10</m:t></m:r></m:e><m:sup><m:r><m:t>6</m:t></m:r></m:sup></m:sSup></m:oMath>'
    assert "Acme\n10^6" in text_of(
        "a.docx", samples.edited(samples.docx(), "word/document.xml", "</w:r></w:p>", f"</w:r></w:p><w:p>{more}</w:p>")
    )


def test_a_comment_in_word_follows_its_paragraph():
    text = text_of("a.docx", samples.docx(comment="Too long?\nTry <less>."))
    assert "The walnut cake needs an hour.\n\nComment by Kit: Too long? Try <less>.\n\n## Prices" in text


def test_a_book_of_pictures_has_no_title_to_pass_for_text():
    book = samples.edited(samples.epub(), "book/all.opf", '<itemref idref="b"/>', "")
    book = samples.edited(book, "book/a .xhtml", "<h1>Baking</h1><p>The walnut cake needs an hour.</p>", "<img/>")
    assert extract(Content(book, "epub")) == Extracted("")


def test_a_slides_text_opens_no_section_and_ink_breaks_nothing():
    deck = samples.edited(samples.pptx(), "ppt/slides/slide3.xml", "The walnut", "# of walnut")
    deck = samples.edited(deck, "ppt/slides/slide3.xml", "</p:spTree>", "<p:contentPart/></p:spTree>")
    titles = [passage.title for passage in split(Document("a", text_of("a.pptx", deck), format="slides"), 512).passages]
    assert titles == ["a > Kitchen manual", "a > Baking"]


def test_what_was_typed_into_a_pdf_form_is_read():
    field = b"/Annots [<< /Type /Annot /Subtype /Widget /FT /Tx /T (name) /V (Zeppelin) /DA (/F1 12 Tf) /Rect [40 600 300 630] /F 4 >>]"
    form = b"/AcroForm << /Fields [] /DR << /Font << /F1 3 0 R >> >> >>"
    assert text_of("a.pdf", samples.pdf(["Name:"], page=field, catalog=form)).split() == ["Name:", "Zeppelin"]


def test_a_pdf_page_with_a_note_keeps_the_fonts_that_it_inherits():
    note = b"/Annots [<< /Subtype /FreeText /Contents (Zeppelin) /DA (/F1 12 Tf) /Rect [40 600 300 630] /F 4 >>]"
    assert text_of("a.pdf", samples.pdf(["Walnut"], page=note, inherits=True)).startswith("Walnut")


@pytest.mark.parametrize(
    ("kind", "is_drawn", "text"),
    [
        (b"FreeText", True, "Walnut Drawn"),
        (b"Stamp", True, "Walnut Drawn"),
        (b"FreeText", False, "Walnut"),
        (b"Text", False, "Walnut"),
        (b"Highlight", False, "Walnut"),
    ],
)
def test_a_pdf_comment_is_read_only_as_it_is_drawn_on_the_page(kind, is_drawn, text):
    words = b"BT /F1 12 Tf 2 9 Td (Drawn) Tj ET"
    look = b"<< /Subtype /Form /BBox [0 0 260 30] /Resources << /Font << /F1 3 0 R >> >> /Length %d >>\nstream\n%s\nendstream"
    note = b"/Annots [<< /Subtype /%s /Contents (Typed) /DA (/F1 12 Tf) /Rect [40 600 300 630] /F 4 %s >>]"
    file = samples.pdf(
        ["Walnut"], page=note % (kind, b"/AP << /N 6 0 R >>" * is_drawn), more=[look % (len(words), words)]
    )
    assert text_of("a.pdf", file).split() == text.split()


def sections(file):
    passages = split(Document("a.pdf", clean(text_of("a.pdf", file)), format="pages"), 512).passages
    return [(passage.title, passage.first_line, passage.text.split()[-1]) for passage in passages]


def test_a_pdfs_bookmarks_title_its_sections_also_after_splitting_anew(engine, tmp_path):
    pages = [
        "Contents\n10 Files.......2\n10.1 Log files . . . . . 2\nLocks and\nother things .... 3\nLicence fee .... 3\nFiles .... 3",
        "CHAPTER TEN\nFILES\nAll about\nlog files.\n10.1 Log  files\n# rotate them\nwalnut",
        "Manual 3\nThey grow.\nzeppelin.\n10.2 Locks and\nother things\npepper",
        "Manual 4\nA.1 Licence\nglacier",
    ]
    marks = [(1, "Files", 2), (2, "Log files", 2), (2, "Locks and other things", 3), (1, "Annex", 4), (2, "Licence", 4)]
    file = samples.bookmarked_pdf(pages, marks)
    assert sections(file) == [
        ("a.pdf", 1, "3"),
        ("a.pdf > Files", 2, "files."),
        ("a.pdf > Files > Log files", 2, "walnut"),
        ("a.pdf > Files > Log files", 3, "zeppelin."),
        ("a.pdf > Files > Locks and other things", 3, "pepper"),
        ("a.pdf > Annex > Licence", 4, "glacier"),
    ]
    assert text_of("a.pdf", file).split("\f")[0].strip() == "Contents\nLicence fee .... 3\nFiles .... 3"
    engine.ingest(write_files(tmp_path / "f", {"a.pdf": file}))
    engine.reindex(passage_tokens=400)
    (hit,) = engine.search("walnut", mode="keyword")["results"]
    assert (hit["title"], hit["location"]) == ("a.pdf > Files > Log files", "page 2")
    assert hit["text"] == "## 10.1  Log files\n # rotate them\nwalnut"


@pytest.mark.parametrize(
    ("more", "last"),
    [
        ([], b"/Next 9 0 R /First 9 0 R"),
        ([(1, "Tea", 99), (1, "", 1), (1, "Not printed", 1), (1, r"\376\377\330\000", 1)], b""),
        ([(level, "Deep", 1) for level in range(2, 300)], b""),
        ([(1, "Ovens", 2)] * 25_000, b""),
    ],
    ids=["cyclic", "broken", "deep", "huge"],
)
def test_a_faulty_outline_does_no_harm(more, last):
    file = samples.bookmarked_pdf(["Tea", "Ovens\nwalnut"], [(1, "Ovens", 2), *more], last)
    assert sections(file) == [("a.pdf", 1, "Tea"), ("a.pdf > Ovens", 2, "walnut")]


@pytest.mark.parametrize("pages", [["# one\ntea", "## two\nwalnut"], ["", "# two\nwalnut"]])
def test_a_pdf_without_bookmarks_keeps_its_text_and_has_no_sections(pages):
    assert clean(text_of("a.pdf", samples.pdf(pages))) == "\n\f\n".join(pages)
    assert {title for title, _, _ in sections(samples.pdf(pages))} == {"a.pdf"}


@pytest.mark.parametrize(
    "source",
    [
        '{% extends "base.html" %}{% block body %}' + "<p>Long prose.</p>" * 500 + "{% endblock %}",
        '<!DOCTYPE html><html><title>{{ title }}</title><link href="{% static "a.css" %}"><nav>Menu</nav>',
        '<input type="{{ widget.type }}">',
        "<ul>{{#each people}}<li>Name</li>{{/each}}</ul>",
        "<html><body>{{- range .Items }}<p>Item</p>{{ end -}}</body></html>",
        '<p *ngIf="isOpen">Open</p>',
        '<app-cart [items]="items" (paid)="thank()"></app-cart>',
        '<li v-for="item in items">Item</li>',
        '<html><body><p th:text="${name}">Name</p>',
        "<p><%= name %></p>",
        '<script type="text/x-handlebars-template"><p>{{name}}</p></script>',
    ],
)
def test_a_template_is_read_as_source_code(source):
    assert extract(Content(source.encode(), "html", may_be_template=True)) == Extracted(source, "code")


@pytest.mark.parametrize(
    "page",
    [
        "<h1>Export</h1><p>Plain markup.</p>",
        pytest.param(f'<html><p>{{{{ passed }}}}<img src="data:image/png;base64,{"A" * 60_000}">', id="report"),
        "<p>Write <code><span>{{ name }}</span></code>:<pre>{% if a %}</pre><script>fill('{{ a }}')</script>",
        "<html><body><p>It fills in {{ name }}." + "<p>Long prose." * 100,
        r"<p>\(x^{{2}} + \frac{{a}}{{b}}\)",
        '<html><body><p ng-if="a" @click="b()" data-source="{{cite}}">Saved.</p><template>{{ a }}</template><!-- {{ a }} -->',
    ],
)
def test_a_page_that_shows_or_keeps_template_syntax_stays_a_page(page):
    assert extract(Content(page.encode(), "html", may_be_template=True)).format == "markdown"


def test_a_template_in_a_folder_has_its_true_lines(engine, tmp_path):
    source = '{% load i18n %}\n\n\n<nav id="user-tools">\n{{ walnut }}\n</nav>\n'
    engine.ingest(write_files(tmp_path / "f", {"base.html": source}))
    (hit,) = engine.search("user-tools", mode="keyword", where="type=html")["results"]
    assert (hit["title"], hit["location"], engine.fetch("base.html")["text"]) == ("base.html", "lines 1-6", source)


def test_html_from_the_web_or_in_a_mail_is_never_taken_for_a_template():
    html = b"<p>Dear {{ name }}</p>"
    mail = b"Content-Type: text/html\nContent-Disposition: attachment; filename=a.html\n\n" + html
    with closing(extractor.Extractor(None)) as reader:
        texts = [reader.document(file).text for file in (File("a.html", html, type="html"), File("a.eml", mail))]
    assert texts == ["Dear {{ name }}\n", "## a.html\n\nDear {{ name }}\n"]


def test_a_worker_that_crashes_is_not_taken_for_a_slow_one():
    with pytest.raises(ChildProcessError, match="code 1"):
        Workers(60, 2000).call(os._exit, 1)
