import os

import pytest

from support import by_keyword, found, inline, write_files
from whyrank.access import Caller
from whyrank.errors import InvalidInputError, NotFoundError
from whyrank.paths import resolve_path


def sources(engine, **options):
    return {source["name"]: source["documents"] for source in engine.status(**options)["sources"]}


def write_config(folder, text):
    return write_files(folder, {"whyrank.toml": text}) / "whyrank.toml"


@pytest.fixture
def projects(tmp_path):
    return [write_files(tmp_path / name / "docs", {f"{name}.md": f"walnut {name}"}) for name in ("red", "blue")]


def test_two_projects_never_see_each_others_documents(open_engine, projects):
    red, blue = (open_engine(paths=path) for path in projects)
    for engine, name in ((red, "red"), (blue, "blue")):
        engine.ingest()
        job = engine.ingest(documents=[{"id": "memo", "text": f"walnut memo {name}", "metadata": {name: 1}}])
    assert sorted(found(red, "walnut")) == ["memo", "red.md"]
    assert (red.fetch("memo")["text"], blue.fetch("memo")["text"]) == ("walnut memo red", "walnut memo blue")
    assert (sources(red), sources(blue)) == ({"docs": 1, "inline": 1}, {"docs-2": 1, "inline": 1})
    assert red.explain_ranking("blue", "blue.md")["target"]["lost_at"] == "not_indexed"
    for attempt in (
        lambda: red.fetch("blue.md"),
        lambda: red.forget("blue.md"),
        lambda: red.forget(source="docs-2"),
        lambda: red.status(job["job"]),
        lambda: red.search("walnut", where="blue=1"),
    ):
        with pytest.raises(InvalidInputError):
            attempt()
    assert found(open_engine(), "walnut") == []


def test_without_paths_only_what_ingest_added_is_seen(open_engine, handbook):
    open_engine(paths=handbook).refresh(0)
    engine = open_engine()
    assert engine.ingest(handbook / "billing")["unchanged"] == 2
    assert by_keyword(engine, "invoice tomatoes") == ["billing/invoices.md"]
    assert sources(open_engine(whole_index=True)) == {"handbook": 5}


def test_a_path_inside_a_source_belongs_to_it(open_engine, handbook):
    write_files(handbook, {"ops-old/deploy.md": "Old releases."})
    open_engine(paths=handbook).refresh(0)
    inner = open_engine(paths=handbook / "ops")
    inner.refresh(0)
    assert (by_keyword(inner, "releases invoice"), sources(inner)) == (["ops/deploy.md"], {"handbook": 2})
    assert inner.forget(source="handbook")["removed"] == 2
    assert sources(open_engine(whole_index=True)) == {"handbook": 4}


def test_a_folder_takes_over_those_inside_it(open_engine, handbook):
    inner, plain = open_engine(paths=handbook / "billing"), open_engine()
    inner.ingest()
    inner.forget("invoices.md")
    plain.ingest(handbook / "kitchen.txt")
    hit = inner.search("A1932")["results"][0]
    open_engine(paths=handbook).refresh(0)
    assert inner.fetch(hit["id"])["text"] == inner.fetch("refunds.md", source="billing")["text"]
    assert by_keyword(inner, "A1932", sources="billing", where="path=refunds.md") == ["billing/refunds.md"]
    assert sources(open_engine(whole_index=True)) == {"handbook": 4}
    assert set(by_keyword(inner, "refunds invoice tomatoes")) == {"billing/refunds.md"}
    assert (by_keyword(plain, "refunds tomatoes"), inner.status()["pending_vectors"]) == (["kitchen.txt"], 0)


def test_an_exclude_narrows_one_view_and_takes_nothing_from_another(open_engine, handbook):
    whole, narrow = open_engine(paths=handbook), open_engine(paths=handbook, exclude=["billing/", "*.py"])
    whole.refresh(0)
    narrow.refresh(0)
    assert (sources(whole), sources(narrow)) == ({"handbook": 5}, {"handbook": 2})
    assert narrow.ingest("billing/invoices.md", confined=True)["skipped_counts"] == {"excluded": 1}
    assert by_keyword(narrow, "invoice") == []


def test_an_exclude_with_exceptions_deletes_nothing(open_engine, handbook):
    whole, narrow = open_engine(paths=handbook), open_engine(paths=handbook, exclude=["*", "!*.md", "!*.txt"])
    whole.refresh(0)
    narrow.refresh(0)
    assert (sources(whole), sources(narrow)) == ({"handbook": 5}, {"handbook": 1})


def test_a_forgotten_file_stays_out_when_a_folder_with_an_exclude_takes_over(open_engine, handbook):
    inner = open_engine(paths=handbook / "billing")
    inner.refresh(0)
    inner.forget("invoices.md")
    open_engine(paths=handbook, exclude="*.py").refresh(0)
    assert sources(open_engine(whole_index=True)) == {"handbook": 3}


def test_a_view_of_a_subfolder_learns_nothing_of_its_siblings(open_engine, handbook):
    open_engine(paths=handbook).refresh(0)
    inner = open_engine(paths=handbook / "ops")
    assert {term["passages"] for term in inner.explain_ranking('"fourteen days"', mode="keyword")["query_terms"]} == {0}
    assert inner.status()["sources"][0]["path"] == str(handbook / "ops")
    assert inner.ingest(["ops/deploy.md", "prefs.py"], confined=True)["unchanged"] == 2


def test_a_forgotten_folder_comes_back_with_the_next_ingest(open_engine, handbook):
    engine = open_engine(paths=handbook)
    engine.forget(source="handbook")
    assert sources(open_engine(paths=handbook, whole_index=True)) == {}
    assert engine.ingest()["added"] == 5


def test_two_configs_on_one_index_keep_their_namesakes_apart(open_engine, projects):
    text = '[sources.docs]\ntype = "folder"\npath = "docs"'
    red, blue = (open_engine(config=write_config(path.parent, text)) for path in projects)
    for engine in (red, blue, red):
        engine.ingest()
    assert (found(red, "walnut"), found(blue, "walnut")) == (["red.md"], ["blue.md"])


def test_an_exclude_on_a_subfolder_holds_for_the_folder_around_it(engine, handbook):
    engine.ingest(handbook)
    assert engine.ingest(handbook / "ops", exclude="*.py")["removed"] == 1
    assert (engine.ingest()["added"], sources(engine)) == (0, {"handbook": 4})
    assert engine.ingest(handbook / "ops/prefs.py")["added"] == 1


def test_an_exclude_may_be_typed_from_the_current_folder(open_engine, handbook, monkeypatch):
    monkeypatch.chdir(handbook.parent)
    assert open_engine(paths="handbook", exclude="handbook/ops/").ingest()["added"] == 3


def test_ingest_remembers_its_excludes(engine, open_engine, handbook):
    engine.ingest(handbook)
    assert engine.ingest(handbook, exclude="billing")["removed"] == 2
    assert (
        engine.ingest()["added"]
        == engine.ingest(handbook)["added"]
        == open_engine(paths=handbook).ingest()["added"]
        == 0
    )
    assert engine.ingest(handbook, exclude="")["added"] == 2


@pytest.mark.skipif(os.name == "nt", reason="Links need privileges")
def test_a_confined_ingest_reads_only_under_the_engines_paths(open_engine, handbook, tmp_path):
    outside = write_files(tmp_path / "handbook-private", {"pay.md": "Salaries."})
    (handbook / "link").symlink_to(outside)
    write_files(handbook, {".env": "TOKEN=1", ".hidden/a.md": "Hidden."})
    engine = open_engine(paths=handbook)
    for path in (outside, outside / "absent.md", "../handbook-private/pay.md", "link/pay.md", handbook / "link", ".."):
        with pytest.raises(InvalidInputError, match="outside the folders that may be read"):
            engine.ingest(path, confined=True)
    with pytest.raises(InvalidInputError, match="may be read: none"):
        open_engine().ingest(handbook, confined=True)
    job = engine.ingest([".env", ".hidden/a.md", "ops/../kitchen.txt"], confined=True)
    assert (job["added"], job["skipped_counts"]) == (1, {"secret file": 1, "hidden folder": 1})


def test_the_same_id_replaces_an_inline_document(engine):
    assert engine.ingest(documents=inline({"memo": "walnut"}))["added"] == 1
    assert engine.ingest(documents=inline({"memo": "walnut"}))["unchanged"] == 1
    assert engine.ingest(documents=inline({"memo": "pepper"}))["updated"] == 1
    assert (by_keyword(engine, "walnut"), by_keyword(engine, "pepper")) == ([], ["memo"])
    assert engine.ingest(documents=inline({"memo": " "}))["removed"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"documents": [{"id": "a", "text": "x"}, {"id": "a", "text": "y"}]}, "Several documents have the id a"),
        ({"documents": [{"id": "a"}]}, "documents.0.text: Field required"),
        ({"documents": [{"id": "a", "text": "x", "body": "y"}]}, "valid ones are id, metadata"),
        ({"documents": [{"id": "a", "text": "x", "metadata": {"k": {"n": 1}}}]}, "metadata.k: Must be a string"),
        ({"documents": [{"id": "a", "text": "x", "metadata": {"a=b": 1}}]}, "could not be used in a filter"),
        ({"documents": [{"id": "a", "text": "x", "metadata": {"modified": "May"}}]}, "must be a date"),
        ({"documents": [{"id": "a", "text": "x", "readers": ["bob"]}]}, "user:NAME"),
        ({"documents": [{"id": "a", "text": "x"}], "source": "handbook"}, "is synced"),
        ({"documents": [{"id": "a", "text": "x", "metadata": {"k": ["x" * 999] * 40}}]}, "over 30,000 bytes"),
        ({"sync": ["wiki"]}, "Unknown source wiki"),
    ],
)
def test_a_bad_ingest_stores_nothing(open_engine, handbook, options, message):
    engine = open_engine(paths=handbook)
    with pytest.raises(InvalidInputError, match=message):
        engine.ingest(**options)
    assert sources(engine) == {"handbook": 0}


def test_a_forgotten_file_stays_out_until_it_is_ingested_by_name(engine, handbook):
    engine.ingest(handbook)
    assert engine.forget("kitchen.txt")["removed"] == 1
    assert engine.ingest(handbook)["added"] == 0
    assert "kitchen.txt" not in found(engine, "tomatoes")
    assert engine.ingest(handbook / "kitchen.txt")["added"] == 1
    assert engine.forget(source="handbook")["removed"] == 5
    assert (engine.ingest()["added"], sources(engine)) == (0, {})
    with pytest.raises(InvalidInputError, match="Name what to forget"):
        engine.forget()


def test_a_source_taken_out_of_the_config_is_hidden_but_kept(open_engine, handbook, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOK", "handbook")
    text = '\ufeff[sources.book]\r\ntype = "folder"\r\npath = "${BOOK}"\r\nexclude = ["*.py"]\r\nmax_age = "0s"\r\n'
    configured = open_engine(config=write_config(tmp_path, text))
    assert by_keyword(configured, "tomatoes load_user_prefs") == ["kitchen.txt"]
    without = open_engine(whole_index=True)
    assert (by_keyword(without, "tomatoes"), sources(without), sources(configured)) == ([], {}, {"book": 4})
    assert without.forget(source="book")["removed"] == 4


def test_a_configured_folder_inside_another_is_indexed_once(open_engine, handbook, tmp_path):
    config = write_config(tmp_path, '[sources.money]\ntype = "folder"\npath = "handbook/billing"\n')
    engine = open_engine(config=config, paths=handbook)
    engine.refresh(0)
    assert sources(engine) == {"money": 2, "handbook": 3}
    assert sources(open_engine(config=config, paths=handbook, exclude="billing/inv*")) == {"money": 1, "handbook": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources = [", "not valid TOML"),
        (
            "modle = 'x'",
            "Unknown key modle. Valid ones: allowed_hosts, deadline, http, model, model_server, ocr, reranker, sources",
        ),
        ("[sources.a]\ntype = 'folder'", r"\[sources.a\]: Invalid key path: Field required"),
        ("[sources.a]\ntype = 'folder'\npath = '${NOT_SET_ANYWHERE}'", "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_bad_config_names_the_file_and_the_key(open_engine, tmp_path, text, message):
    with pytest.raises(InvalidInputError, match=rf"whyrank\.toml.*{message}"):
        open_engine(config=write_config(tmp_path, text))


def test_a_reader_sees_only_what_names_them(open_engine, handbook, tmp_path):
    config = write_config(tmp_path, '[sources.ops]\ntype = "folder"\npath = "handbook/ops"\nreaders = ["group:eng"]\n')
    engine = open_engine(config=config)
    engine.ingest()
    readers = {"all": ["everyone"], "own": ["user:kit"], "empty": [], "unset": None}
    engine.ingest(
        documents=[{"id": k, "text": f"walnut {k}", "readers": v, "metadata": {k: 1}} for k, v in readers.items()]
    )
    kit, engineer = Caller("kit"), Caller("sam", ("eng",))
    for mode in ("hybrid", "keyword", "vector"):
        assert set(found(engine, "walnut releases", mode=mode, caller=kit)) == {"all", "own"}
    assert set(found(engine, "walnut", caller=engineer)) == {"all", "deploy.md", "prefs.py"}
    assert sources(engine, caller=kit) == {"inline": 2}
    assert engine.status(caller=kit)["jobs"] == []
    assert engine.explain_ranking("walnut", "empty", caller=kit)["target"]["lost_at"] == "not_indexed"
    assert engine.explain_ranking("walnut", caller=kit)["query_terms"][0]["passages"] == 2
    with pytest.raises(NotFoundError):
        engine.fetch("unset", caller=kit)
    with pytest.raises(InvalidInputError, match=r"Valid ones: all, modified, own, path, title, type\."):
        engine.search("walnut", where="empty=1", caller=kit)


def test_a_path_is_spelled_as_on_a_disk_that_ignores_case(tmp_path, monkeypatch):
    write_files(tmp_path, {"Notes/cafe\u0301.md": "", "Twins/a.md": "", "Twins/A.MD": ""})
    assert resolve_path(tmp_path / "Twins/a.md").name == "a.md"
    monkeypatch.setattr(os.path, "lexists", lambda path: True)  # As such a disk answers.
    assert resolve_path(tmp_path / "notes/CAF\u00c9.md") == tmp_path / "Notes/cafe\u0301.md"
    assert resolve_path(tmp_path / "NOTES/New.md") == tmp_path / "Notes/New.md"
