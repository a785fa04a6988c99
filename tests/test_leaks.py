"""Hidden documents leave no trace: not in any reply's text, and not in its numbers."""

import json
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest

from support import RERANKER, WORDS, config_file, prose, write_files
from whyrank.access import Caller

USERS, GROUPS = ["ann", "bob", "kit"], ["eng", "ops"]
READERS = [*(f"user:{user}" for user in USERS), *(f"group:{group}" for group in GROUPS), "everyone"]
SHARED_TEXT = prose(0, 40)


def marker(chance):
    return "zq" + "".join(chance.choices("bcfghjklmnprtvwxz", k=9))


@dataclass
class Planted:
    """All that is particular to a document is spelled with its `mark`."""

    mark: str
    id: str
    source: str
    readers: list[str]
    writer: str | None = None

    def is_seen_by(self, user, groups):
        """The rule as the docs state it."""
        holds = {"everyone", f"user:{user}", *(f"group:{group}" for group in groups)}
        return self.writer == user or bool(holds & set(self.readers))


def plant(chance, folder, open_engine, serve_team):
    """Folders, a table with a column of readers, the owner's inline documents and the writers'."""

    def some_readers(may_inherit=True):
        return None if may_inherit and chance.random() < 0.3 else chance.sample(READERS, chance.choice([0, 1, 1, 2]))

    def text(mark):
        return chance.choice([SHARED_TEXT, f"{prose(chance.random(), 25)} {mark}word"])

    def inline(source, writer=None):
        mark, readers = marker(chance), some_readers()
        planted.append(Planted(mark, f"{mark}id", source, readers or [], writer))
        metadata = {f"{mark}field": 1, "size": chance.choice([3, f"{mark}value"]), "kind": f"{mark}kind"}
        document = {"id": f"{mark}id", "text": text(mark), "url": f"https://example.com/{mark}", "metadata": metadata}
        return {
            "documents": [document | {"title": chance.choice([None, f"{mark}title"]), "readers": readers}],
            "source": source,
        }

    planted, sources = [], {}
    for name in (marker(chance), marker(chance)):
        sources[name] = {"path": folder / name, "readers": some_readers(False)}
        for mark in (marker(chance), marker(chance)):
            write_files(folder / name, {f"{mark}/{mark}.md": text(mark), "zqskipped.bin": b"\0\1"})
            planted.append(Planted(mark, f"{mark}/{mark}.md", name, sources[name]["readers"]))
    table = {"type": "sql", "url": f"sqlite:///{folder}/rows.db", "query": "select * from rows", "text": "body"}
    sources[name := marker(chance)] = table | {"readers_column": "readers", "readers": some_readers(False)}
    with closing(sqlite3.connect(folder / "rows.db")) as db, db:
        db.execute("CREATE TABLE rows (id, body, kind, readers)")
        for mark in (marker(chance) for _ in range(5)):
            readers = some_readers()
            planted.append(Planted(mark, f"{mark}id", name, sources[name]["readers"] if readers is None else readers))
            row = (f"{mark}id", text(mark), f"{mark}kind", None if readers is None else ",".join(readers))
            db.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", row)
    engine = open_engine(config=config_file(folder, sources, reranker=RERANKER, http={"requests_a_minute": 10**5}))
    engine.load_reranker()
    jobs = {engine.ingest()["job"]: None}
    with closing(sqlite3.connect(folder / "rows.db")) as db, db:
        for each in planted[-3:]:
            each.readers = some_readers(False)
            db.execute("UPDATE rows SET readers = ? WHERE id = ?", (",".join(each.readers), each.id))
    jobs[engine.ingest()["job"]] = None
    jobs |= {engine.ingest(**inline(chance.choice(["inline", marker(chance)])))["job"]: None for _ in range(4)}
    team = serve_team(engine)
    groups = {user: chance.sample(GROUPS, chance.randrange(2)) for user in USERS}
    members = {user: team.member(user, *groups[user], write=user != "kit") for user in USERS}
    for user in ("ann", "bob") * 3:
        jobs[members[user].call("ingest", **inline(chance.choice(["inline", marker(chance)]), user))["job"]] = user
    return engine, planted, sources, jobs, [(user, groups[user], members[user]) for user in USERS]


def probes(mark, id_, passage, source):
    """Each is asked of a hidden document and of one that never was."""
    yield "fetch", {"id": id_}
    yield "fetch", {"id": passage}
    yield "fetch", {"id": f"https://example.com/{mark}"}
    yield "forget", {"id": id_}
    yield "explain_ranking", {"query": "walnut", "target": id_}
    yield "explain_ranking", {"query": "walnut", "target": id_.rpartition("/")[2].upper()}
    yield "compare", {"query": "walnut", "target": passage}
    yield "explain_ranking", {"query": f"{mark}word", "mode": "keyword"}
    yield "search", {"query": "walnut", "where": [f"{mark}field=1"]}
    yield "search", {"query": "walnut", "where": [f"kind={mark}kind"]}
    if source:
        yield "search", {"query": "walnut", "sources": [source]}
        yield "fetch", {"id": id_, "source": source}
        yield "forget", {"source": source}


def broad_calls(chance):
    for query in (SHARED_TEXT, prose(chance.random(), 3), "zq"):
        for name in ("search", "explain_ranking", "compare"):
            mode = chance.choice([{}, {"mode": "keyword"}, {"mode": "vector"}, {"fusion": "rrf"}, {"max_age": "0s"}])
            yield name, {"query": query, "limit": chance.choice([1, 100]), "max_tokens": 20_000, **mode}
    yield "explain_ranking", {"query": "walnut", "rerank": True}
    for condition in ("size>1", "kind=none", "title=none", "path=none", "unknown=1"):
        yield "search", {"query": "walnut", "where": [condition]}
    yield "search", {"query": "walnut", "sources": ["unknown"]}
    yield "explain_ranking", {"query": "walnut", "target": "zqskipped.bin"}
    yield "status", {}
    yield "ingest", {"sync": ["unknown"]}
    yield "forget", {"source": "unknown"}


@pytest.mark.anyio
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
async def test_no_reply_holds_anything_of_a_hidden_document(open_engine, serve_team, tmp_path, seed):
    chance = random.Random(seed)
    engine, planted, sources, jobs, callers = plant(chance, tmp_path, open_engine, serve_team)
    passages = {each.id: engine.explain_ranking("walnut", each.id, mode="keyword")["target"]["id"] for each in planted}
    for user, groups, member in callers:
        seen = [each for each in planted if each.is_seen_by(user, groups)]
        hidden = [each for each in planted if each not in seen]
        open_sources = {each.source for each in seen} | {"inline"}
        open_sources |= {
            name for name, s in sources.items() if Planted("", "", "", s["readers"]).is_seen_by(user, groups)
        }
        secrets = {"zqskipped", *(job for job, writer in jobs.items() if writer != user)}
        secrets |= {word for each in hidden for word in (each.mark, passages[each.id], each.source)} - open_sources

        def check(reply, asked="", secrets=secrets):
            assert [word for word in secrets if word in reply.lower() and word not in asked.lower()] == [], asked

        async with member.mcp(mode=chance.choice(["auto", "legacy"])) as client:
            check(client.instructions + (await client.list_tools()).model_dump_json())
            for name, arguments in broad_calls(chance):
                check(member.post(name, **arguments).text, json.dumps(arguments))
                check((await client.call_tool(name, arguments)).model_dump_json(), json.dumps(arguments))
        for path in ("/", "/health", "/openapi.json", "/api/caller"):
            check(member.get(path).text)
        for each in chance.sample(hidden, min(5, len(hidden))):
            real = (each.mark, each.id, passages[each.id], None if each.source in open_sources else each.source)
            other = marker(chance)
            unreal = (other, each.id.replace(each.mark, other), "a" * 13, real[3] and marker(chance))
            for (name, arguments), (_, others) in zip(probes(*real), probes(*unreal), strict=True):
                response, expected = member.post(name, **arguments), member.post(name, **others)
                check(response.text, json.dumps(arguments))
                text = expected.text
                for stand_in, word in zip(unreal, real, strict=True):
                    text = text.replace(stand_in, word).replace(stand_in.upper(), word.upper()) if word else text
                assert (response.status_code, response.text) == (expected.status_code, text)
        for job, writer in jobs.items():
            assert member.post("status", job=job).status_code == (200 if writer == user else 404)
        assert member.call("status")["documents"] == len(seen)
        assert [member.call("fetch", id=passages[each.id])["document"] for each in seen] == [each.id for each in seen]
    assert engine.status()["documents"] == len(planted)


def corpus(hidden_text):
    """The reader's 300 documents, more than a list's candidates, each followed by two hidden ones."""
    documents = []
    for number in range(300):
        text = prose(number, 4 + number % 50) + " Running runs load_user_prefs." * (number % 7 == 0)
        fields = {"modified": "2026-01-01", "size": number % 5}
        documents.append({"id": f"own{number}", "text": text, "metadata": fields, "readers": ["group:eng"]})
        documents += [
            {"id": f"hidden{number}-{twin}", "text": hidden_text(number, text), "readers": ["group:ops"]}
            for twin in range(2 * bool(hidden_text))
        ]
    return documents


@pytest.mark.slow
def test_a_readers_replies_are_the_same_whatever_the_hidden_documents_say(open_engine, serve_team, tmp_path):
    """To the last digit. The first two indexes differ only in words, the others in length, language and number too."""
    german = "Die Kinder laufen über die Straße, während ihre Eltern noch schlafen."
    hidden_texts = [
        lambda number, own: prose(-number, 12),
        lambda number, own: " ".join(["walnut"] * 12),
        lambda number, own: [german, own, f"{own} {own} load_user_prefs"][number % 3],
        None,
    ]
    queries = ["walnut", "copper river in a forest", "running runs", '"anchor barley" load_user_prefs', "Kinder Straße"]
    settings = [{}, {"mode": "keyword", "limit": 100}, {"mode": "vector"}, {"fusion": "convex"}, {"where": ["size>2"]}]
    replies = []
    for at, hidden_text in enumerate(hidden_texts):
        engine = open_engine(tmp_path / str(at))
        engine.ingest(documents=corpus(hidden_text))
        if hidden_text:  # Tantivy goes on counting what is deleted.
            engine.ingest(documents=[{"id": f"hidden{number}-0", "text": ""} for number in range(0, 300, 4)])
        kit = serve_team(engine).member("kit", "eng")
        calls = [
            (name, {"query": query, **options, **target})
            for query in queries
            for options in settings
            for name, target in (("search", {}), ("compare", {"target": "own21"}))
        ]
        replies.append([kit.call(name, **arguments) for name, arguments in [*calls, ("status", {})]])
    assert len(replies[0][2]["results"]) > 20
    for others in replies[1:]:
        for own, other in zip(replies[0], others, strict=True):
            assert own == other


def test_a_readers_keyword_scores_are_those_of_an_index_of_their_own(open_engine, tmp_path):
    """They are worked out apart from the owner's, for any count of a term and any length."""
    chance = random.Random(0)
    texts = {str(n): " ".join(chance.choices(WORDS[: 1 + n % 9], k=chance.randint(1, 260))) for n in range(400)}
    texts["french"] = "Les élèves ont été très surpris par la rentrée, anchor, et sont repartis à l'école."
    own = [{"id": id_, "text": text, "readers": ["everyone"]} for id_, text in texts.items()]
    alone, among = open_engine(tmp_path / "alone"), open_engine(tmp_path / "among")
    alone.ingest(documents=own, wait=0)
    among.ingest(documents=own + [{"id": f"hidden{n}", "text": "anchor anchor ember"} for n in range(3000)], wait=0)
    for query in ("anchor", "ember barley barley", '"candle dolphin" island', "élèves rentrée"):
        options = {"mode": "keyword", "limit": 100, "max_tokens": 20_000}
        expected = [hit["score"] for hit in alone.search(query, **options)["results"]]
        scores = [hit["score"] for hit in among.search(query, caller=Caller("kit"), **options)["results"]]
        assert expected and scores == pytest.approx(expected, rel=1e-5)
