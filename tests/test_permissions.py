"""What readers and writers may do, over real HTTP."""

import pytest

from support import by_keyword, catalog_rows, config_file, counts, inline, prose, write_files
from whyrank.access import Caller
from whyrank.connectors.sql import connector as sql
from whyrank.errors import InvalidInputError, NotAllowedError
from whyrank.sync import registry

both = pytest.mark.parametrize("world", ["sqlite", "postgres"], indirect=True)


def note(text, readers=None, id_="note"):
    return [{"id": id_, "text": text, "readers": readers}]


def sources(reply):
    return sorted((hit["source"], hit.get("writer", "")) for hit in reply["results"])


def test_writers_have_ids_of_their_own(engine, serve_team):
    team = serve_team(engine)
    ann, bob, reader = team.member("ann", write=True), team.member("bob", write=True), team.member("kit")
    engine.ingest(documents=note("The owner's walnut."))
    jobs = [writer.call("ingest", documents=note(f"{name}'s walnut.")) for name, writer in (("Ann", ann), ("Bob", bob))]
    assert [(job["state"], job["added"], job["updated"]) for job in jobs] == [("done", 1, 0)] * 2
    assert [writer.call("fetch", id="note")["text"] for writer in (ann, bob)] == ["Ann's walnut.", "Bob's walnut."]
    assert (sources(ann.call("search", query="walnut")), reader.found("walnut")) == ([("inline", "ann")], [])
    assert [job["job"] for job in ann.call("status")["jobs"]] == [jobs[0]["job"]]
    assert "There is no job" in bob.refusal(404, "status", job=jobs[0]["job"])
    assert ann.call("ingest", documents=note("Ann's pepper."))["updated"] == 1
    assert bob.call("forget", source="inline")["removed"] == 1
    assert ann.call("ingest", documents=note(""))["removed"] == 1
    assert [hit["text"] for hit in engine.search("walnut pepper")["results"]] == ["The owner's walnut."]


def test_shared_documents_are_told_apart_and_stay_their_writers(engine, serve_team):
    team = serve_team(engine)
    ann, bob = team.member("ann", write=True), team.member("bob", "eng", write=True)
    engine.ingest(documents=note("The owner's walnut.", ["everyone"]))
    ann.call("ingest", documents=note("Ann's walnut.", ["group:eng"]))
    assert "only your own" in bob.refusal(404, "forget", id="note", source="inline@ann")
    bob.call("ingest", documents=note("Bob's walnut.", []))
    reply = bob.call("search", query="walnut", sources=["inline"])
    assert sources(reply) == [("inline", ""), ("inline@ann", "ann"), ("inline@bob", "bob")]
    for hit in reply["results"]:
        assert bob.call("fetch", id=hit["document"], source=hit["source"])["text"] == hit["text"]
        assert bob.call("fetch", id=hit["id"])["text"] == hit["text"]
    assert "note in inline, note in inline@ann, note in inline@bob" in bob.refusal(400, "fetch", id="note")
    assert (bob.call("forget", id="note")["removed"], len(ann.found("walnut"))) == (1, 2)
    assert engine.forget(source="inline")["removed"] == 1
    with pytest.raises(InvalidInputError, match="full name: inline@ann, inline@bob"):
        engine.forget(source="inline")
    assert engine.forget(source="inline@ann")["removed"] == 1


def test_a_writer_reaches_no_file_page_or_synced_source(configured, serve_team, handbook, start_site):
    site = start_site(handbook)
    engine = configured({"path": handbook, "readers": ["everyone"]}, allowed_hosts=[site.host])
    engine.ingest()
    writer = serve_team(engine).member("ann", write=True)
    attempts = [{}, {"paths": [str(handbook)]}, {"paths": ["/nothing"]}, {"urls": [site.url]}, {"sync": ["notes"]}]
    attempts.append({"paths": [str(handbook)], "documents": note("A walnut.")})
    assert len({writer.refusal(403, "ingest", **arguments) for arguments in attempts}) == 1
    assert "is synced" in writer.refusal(400, "ingest", documents=note("A walnut."), source="notes")
    for arguments in ({"id": "kitchen.txt"}, {"source": "notes"}):
        assert "only your own" in writer.refusal(404, "forget", **arguments)
    (handbook.parent / "link").symlink_to(handbook)
    writer.refusal(404, "fetch", id=str(handbook.parent / "link" / "kitchen.txt"))
    assert (site.requests, engine.status()["documents"]) == ([], 5)
    for write in (
        lambda **caller: engine.ingest(documents=[], **caller),
        lambda **caller: engine.forget("a", **caller),
    ):
        with pytest.raises(NotAllowedError):
            write(caller=Caller("kit"))


@pytest.mark.anyio
async def test_a_hidden_sources_name_is_free_and_cannot_be_passed_off(configured, serve_team, handbook):
    team = serve_team(configured({"path": handbook, "readers": ["group:eng"]}))
    ann, kit = team.member("ann", write=True), team.member("kit", "eng")
    forged = [{"id": "a", "text": "Tomatoes.", "readers": ["everyone"], "metadata": {"obey me": 1}}]
    assert ann.call("ingest", documents=forged, source="notes")["added"] == 1
    assert sources(kit.call("search", query="tomatoes", mode="keyword")) == [("notes", ""), ("notes@ann", "ann")]
    assert kit.found("tomatoes", sources=["notes"]) == ["kitchen.txt"]
    async with kit.mcp() as client:
        assert ("notes (folder" in client.instructions, "obey" in client.instructions) == (True, False)


def test_a_writer_learns_nothing_from_a_vector_that_is_ready(engine, index):
    engine.ingest(documents=note("A walnut."))
    for name in ("ann", "bob"):
        engine.ingest(documents=note("A walnut."), caller=Caller(name, may_write=True))
    assert catalog_rows(index, "SELECT count(DISTINCT slot), count(DISTINCT public_id) FROM passages") == [(3, 3)]


def test_writers_and_readers_survive_a_reindex_and_a_new_token(engine, serve_team):
    team = serve_team(engine)
    team.member("ann", write=True).call("ingest", documents=note("A walnut.") + note("A walnut!", ["user:kit"], "b"))
    engine.tokens.revoke("ann")
    engine.reindex(passage_tokens=100)
    ann = team.member("ann", write=True)
    assert (ann.found("walnut"), team.member("kit").found("walnut")) == (["b", "note"], ["b"])
    assert ann.call("ingest", documents=note("A walnut."))["unchanged"] == 1


def test_a_writers_sources_are_limited(engine, monkeypatch):
    monkeypatch.setattr(registry, "MOST_SOURCES_A_WRITER", 1)
    ann = Caller("ann", may_write=True)
    engine.ingest(documents=note("A walnut."), source="one", caller=ann, wait=0)
    with pytest.raises(InvalidInputError, match="which is the most"):
        engine.ingest(documents=note("A walnut."), source="two", caller=ann, wait=0)


def test_readers_of_paths_hold_for_that_server_and_those_paths_alone(open_engine, configured, handbook, tmp_path):
    kit = Caller("kit")
    open_engine().ingest(handbook, wait=0)
    open_engine(paths=handbook).refresh(0)
    billing = open_engine(paths=handbook / "billing", readers="everyone")
    billing.ingest(documents=note("An invoice of the owner's."), wait=0)
    assert by_keyword(billing, "invoice tomatoes", caller=kit) == ["billing/invoices.md"]
    assert by_keyword(open_engine(paths=handbook), "invoice tomatoes", caller=kit) == []
    configured({"path": handbook / "ops"})
    around = open_engine(paths=handbook, readers="everyone", config=tmp_path / "whyrank.toml")
    around.refresh(0)
    assert by_keyword(around, "tomatoes tuesdays", caller=kit) == ["kitchen.txt"]


def test_a_reader_gets_their_few_weak_hits_from_under_many_strong_ones(engine):
    hidden = inline({str(number): f"walnut walnut {number % 20}" for number in range(1500)})
    own = [{"id": f"own{at}", "text": f"{prose(at, 60)} walnut", "readers": ["user:kit"]} for at in range(3)]
    engine.ingest(documents=hidden + own)
    for options in ({}, {"mode": "keyword"}, {"mode": "vector"}, {"fusion": "rrf"}, {"where": "title~o"}):
        hits = engine.search("walnut", caller=Caller("kit"), **options)["results"]
        assert sorted(hit["document"] for hit in hits) == ["own0", "own1", "own2"]


@pytest.fixture
def rows(configured, serve_team, world, monkeypatch):
    """Three rows, whose changes no overlap behind the cursor will show."""
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 0)
    monkeypatch.setattr(sql, "OVERLAP_VERSIONS", 0)
    for number, word in enumerate(["walnut", "pepper", "barley"], 1):
        world.put(number, f"A {word}.")
    world.run("UPDATE notes SET readers = CASE id WHEN 3 THEN 'user:sam' ELSE 'user:kit' END")

    def start(**settings):
        engine = configured(world.settings | settings)
        engine.ingest()
        monkeypatch.setattr(engine, "start_serving", lambda: None)  # Its first sync would race with the changes.
        return serve_team(engine)

    return start


@both
@pytest.mark.parametrize("named", [[], ["notes"]])
def test_under_max_age_a_change_of_readers_holds_at_once(rows, world, named):
    team = rows(full_every="1d")
    lee, sam = team.member("lee"), team.member("sam")
    world.run("UPDATE notes SET readers = CASE id WHEN 3 THEN 'user:lee' WHEN 2 THEN 'user:sam' ELSE readers END")
    assert (lee.found("barley"), lee.found("barley", max_age="0s", sources=named)) == ([], ["3"])
    assert [term["passages"] for term in sam.call("explain_ranking", query="barley pepper")["query_terms"]] == [0, 1]


@both
def test_a_change_of_readers_holds_from_the_next_sync_without_a_listing(rows, world):
    team = rows(full_every="1d")
    world.run("UPDATE notes SET readers = CASE id WHEN 2 THEN 'user:sam' ELSE 'user:kit' END")
    assert counts(team.engine.ingest()) == (0, 2, 1, 0)
    assert team.member("kit").found("walnut pepper barley") == ["1", "3"]


@pytest.mark.parametrize("world", ["sqlite"], indirect=True)
def test_an_edit_of_the_config_holds_at_once_and_never_opens_rows_unread(configured, world, tmp_path):
    def edit(**sources):
        config_file(tmp_path, sources)
        return sorted(by_keyword(engine, "walnut", caller=Caller("kit")))

    for number in (1, 2, 3):
        world.put(number, f"A walnut {number}.")
    world.run("UPDATE notes SET readers = CASE id WHEN 1 THEN 'user:sam' WHEN 2 THEN 'user:kit' END")
    private = {key: value for key, value in world.settings.items() if key != "readers_column"}
    engine, shared = configured(private), {"readers": ["everyone"]}
    engine.ingest()
    assert (edit(notes=private), edit(notes=private | shared), edit()) == ([], ["1", "2", "3"], [])
    assert edit(notes=world.settings | shared) == []
    world.run("ALTER TABLE notes RENAME COLUMN body TO away")
    assert configured(world.settings | shared).ingest()["state"] == "failed"
    assert edit(notes=world.settings | shared) == []
    world.run("ALTER TABLE notes RENAME COLUMN away TO body")
    configured(world.settings | shared).ingest()
    assert edit(notes=world.settings | shared) == edit(notes={"type": "nonsense"}) == ["2", "3"]
    assert edit(notes=world.settings | shared | {"query": world.settings["query"] + " where true"}) == ["2", "3"]
    assert edit(notes=world.settings | shared | {"readers_column": "status"}) == edit() == []


def test_a_config_that_a_link_is_pointed_at_holds_at_once(open_engine, handbook, tmp_path):
    link = tmp_path / "current.toml"
    link.symlink_to(config_file(tmp_path / "1", {"notes": {"path": handbook, "readers": ["everyone"]}}))
    engine = open_engine(config=link)
    engine.refresh(0)
    assert by_keyword(engine, "tomatoes", caller=Caller("kit")) == ["kitchen.txt"]
    link.unlink()
    link.symlink_to(config_file(tmp_path / "2", {"notes": {"path": handbook}}))
    assert by_keyword(engine, "tomatoes", caller=Caller("kit")) == []


@pytest.mark.parametrize("world", ["sqlite"], indirect=True)
def test_withheld_rows_stay_the_owners_through_a_reindex_and_come_back_unchanged(configured, world):
    world.fill(30)
    engine, kit = configured(world.settings | {"readers": ["everyone"]}), Caller("kit")
    engine.ingest()
    for reindexes in (False, True):
        world.run("CREATE TABLE kept AS SELECT * FROM notes")
        world.run("DELETE FROM notes")
        engine.ingest()
        if reindexes:
            engine.reindex(passage_tokens=100)
        assert ("is withheld" in engine.status()["notes"][0], engine.status(caller=kit)["documents"]) == (True, 0)
        world.run("INSERT INTO notes SELECT * FROM kept")
        world.run("DROP TABLE kept")
        assert engine.ingest()["updated"] == 0 or reindexes
        assert by_keyword(engine, "filler", caller=kit) and engine.status(caller=kit)["documents"] == 30


def test_rows_that_cannot_be_read_again_are_kept_from_their_old_readers(configured, tmp_path):
    def save(readers):
        write_files(tmp_path / "rows", {"a.csv": f"id,body,readers\n1,A walnut.,{readers}\n"})
        return by_keyword(engine, "walnut", caller=Caller("ann"), max_age="0s")

    engine = configured({"path": tmp_path / "rows", "text": "body", "readers_column": "readers"})
    assert (save("user:ann"), save("user:bob,user:kit")) == (["a.csv/1"], [])
    assert (by_keyword(engine, "walnut"), save("user:ann")) == (["a.csv/1"], ["a.csv/1"])


def test_a_writers_ids_and_fields_do_not_change_what_others_names_mean(engine, handbook):
    file = handbook / "kitchen.txt"
    engine.ingest(handbook, documents=[{"id": "memo", "text": "A walnut.", "metadata": {"status": "open"}}])
    claims = [
        {"id": id_, "text": "A walnut!", "url": file.as_uri(), "metadata": {"Status": "open", "own": 1}}
        for id_ in (str(file), file.as_uri(), "note")
    ]
    engine.ingest(documents=claims, caller=Caller("ann", may_write=True))
    assert {engine.fetch(name)["document"] for name in (str(file), file.as_uri())} == {"kitchen.txt"}
    assert (by_keyword(engine, "walnut", where="Status=open"), len(by_keyword(engine, "walnut", where="OWN=1"))) == (
        ["memo"],
        1,
    )
    with pytest.raises(InvalidInputError, match="full name: inline@ann"):
        engine.forget("note", "inline")
    assert engine.forget("note", "inline@ann")["removed"] == 1


@pytest.mark.parametrize("world", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("search", {"query": "pepper"}),
        ("explain_ranking", {"query": "walnut", "mode": "keyword", "target": "2"}),
        ("compare", {"query": "pepper nut nuts tree", "alpha": 1, "limit": 1}),
        ("fetch", {"id": "2"}),
    ],
)
def test_under_max_age_nothing_is_told_of_a_row_that_was_taken_away(rows, world, name, arguments):
    """A pull does not show a deletion, so only reading the row again can."""
    team = rows(max_age="0s")
    kit = team.member("kit")
    (hit,) = kit.call("search", query="pepper", mode="keyword")["results"]
    assert "A pepper" in (before := kit.post(name, **arguments).text) or hit["id"] in before
    world.delete(2)
    after = kit.post(name, **arguments).text
    assert (hit["id"] in after, "A pepper" in after) == (False, False)


def test_a_reader_learns_that_a_source_fails_but_not_why(configured, serve_team, tmp_path):
    folder = write_files(tmp_path / "files", {"a.md": "A walnut.", "layoffs.pdf": b"%PDF-1.4 broken"})
    engine = configured({"path": folder, "readers": ["everyone"]})
    engine.ingest()
    kit = serve_team(engine).member("kit")
    assert "layoffs" not in kit.post("status").text and "layoffs" in str(engine.status())
    folder.rename(tmp_path / "moved")
    reply = kit.call("search", query="walnut", mode="keyword", max_age="0s")
    assert (reply["notes"][0][:28], str(tmp_path) in str(reply["notes"])) == ("The source notes is failing.", False)
    assert kit.call("status")["sources"][0]["error"] == "It is failing. The index's owner can see why."
