"""What `auto` and `match` make of whole indexes."""

import pytest

from support import OTHER_MODEL, found, inline, prose, write_files
from whyrank.analysis.names import names_asked_for
from whyrank.engine import Engine

NOTES = {
    "bread": "Knead the dough for ten minutes, then let it rise under a damp cloth until it has doubled.",
    "soup": "Sweat the onions in butter, add stock and lentils, and simmer for half an hour.",
    "fish": "Season the salmon, lay it skin down in a hot pan, and turn it once.",
    "cake": "Beat eggs with sugar until pale, fold in flour and cocoa, and bake at 180 degrees.",
    "salad": "Whisk oil, vinegar and mustard, and toss the leaves just before serving.",
}
CHINESE = {
    "meeting": "明天上午十点在三楼会议室讨论部署方案，请大家准时参加。",
    "refund": "购买后十四天内可以申请全额退款，款项将退回原来的银行卡。",
    "holiday": "春节期间办公室关闭七天，紧急情况请拨打值班电话。",
    "printer": "打印机卡纸时先关闭电源，再打开后盖取出纸张。",
    "canteen": "食堂每天中午十二点开放，周五提供饺子和面条。",
}
POLICY = (
    "Laptops are replaced every four years. A broken one is repaired within a week, and a spare is lent meanwhile. "
    "Return the old one to the help desk with its charger."
)


@pytest.fixture(
    scope="module", params=["all-MiniLM-L6-v2", OTHER_MODEL, pytest.param(None, marks=pytest.mark.slow, id="default")]
)
def any_model(request, tmp_path_factory):
    """Five cooking notes in one index, and five Chinese ones in another."""
    folder = tmp_path_factory.mktemp("five")
    with Engine(folder / "a", model=request.param) as notes, Engine(folder / "b", model=request.param) as chinese:
        notes.ingest(documents=inline(NOTES))
        chinese.ingest(documents=inline(CHINESE))
        yield notes, chinese


@pytest.mark.parametrize(
    ("query", "answer"),
    [("how to cook seafood", "fish"), ("chocolate dessert", "cake"), ("lentils", "soup"), ("180 degrees", "cake")],
)
def test_five_documents_are_ranked_by_meaning_and_by_word(any_model, query, answer):
    reply = any_model[0].search(query)
    assert reply["results"][0]["document"] == answer and reply["match"] != "none"


@pytest.mark.parametrize(
    ("query", "answer"), [("怎么申请退款", "refund"), ("打印机卡纸了", "printer"), ("饺子", "canteen")]
)
def test_a_model_that_cannot_read_the_query_does_not_spoil_the_keywords(any_model, query, answer):
    reply = any_model[1].explain_ranking(query)
    assert reply["results"][0]["document"] == answer and reply["match"] != "none"
    if "multilingual" not in any_model[1].status()["model"]:
        assert reply["fusion"]["vector_trust"] < 0.15
        assert "the model reads this query poorly" in reply["summary"]


@pytest.mark.parametrize("mode", ["hybrid", "vector"])
def test_match_tells_answerable_questions_from_foreign_ones(any_model, mode):
    def match(query):
        return any_model[0].search(query, mode=mode)["match"]

    assert match("How long should I knead the dough?") == "strong"
    foreign = ["purple walrus tax", "Why does the linker report a missing symbol?", "ERR_CONN_RESET", "qzxvkj"]
    assert [match(query) for query in foreign] == ["none"] * len(foreign)


@pytest.mark.parametrize(("alpha", "mode"), [(0, "keyword"), (1, "vector")])
def test_the_ends_of_alpha_are_the_single_lists(engine, alpha, mode):
    engine.ingest(documents=inline({f"d{n}": "\f".join(prose(3 * n + k, 12) for k in range(3)) for n in range(12)}))
    blended, single = (
        engine.search("walnut river", limit=9, **options) for options in ({"alpha": alpha}, {"mode": mode})
    )
    assert [hit["id"] for hit in blended["results"]] == [hit["id"] for hit in single["results"]]


def test_the_rest_of_a_document_lifts_a_passage_and_the_explanation_says_so(engine):
    texts = {
        "a": "The coffee machine stands in the kitchen.\fThe filter is changed every month.",
        "b": "The aquarium holds a dozen tropical fish.\fThe filter is changed every third week.",
    }
    engine.ingest(documents=inline({**texts, **NOTES}))
    query = "how often is the filter changed in the aquarium for tropical fish"
    first, second = engine.explain_ranking(query)["results"][:2]
    assert first["document"] == second["document"] == "b"
    lent = next(part for part in second["parts"] if part["name"] == "document")
    assert lent["via"]["id"] == first["id"]
    assert lent["contribution"] == pytest.approx(first["score"] - second["score"], rel=1e-4)
    for textbook in ("rrf", "convex"):
        results = engine.explain_ranking(query, fusion=textbook)["results"]
        assert {part["name"] for hit in results for part in hit["parts"]} == {"keyword", "vector"}


def test_a_passage_is_found_by_its_title_its_path_and_the_headings_above_it(engine, tmp_path):
    page = "---\ntitle: Zeppelin\n---\n# Mooring\n\nIntroduction.\n\n## Ropes\n\nText.\n\n### Knots\n\nPull twice.\n"
    engine.ingest(write_files(tmp_path / "docs", {"airships/manual.md": page, "other.md": "Pull twice, or more."}))
    for word in ("zeppelin", "airships", "mooring", "ropes"):
        hits = engine.search(f"{word} pull twice", mode="keyword")["results"]
        assert hits[0]["title"] == "Zeppelin > Mooring > Ropes > Knots"


def test_copies_fold_under_other_titles_and_wrapping_but_a_changed_word_does_not(engine):
    copies = [{"id": f"c{n}", "title": f"Office {n}", "text": POLICY.replace(" ", "\n", n)} for n in range(30)]
    engine.ingest(documents=[*copies, *inline({"newer": POLICY.replace("four", "three"), **NOTES})])
    hits = engine.search("when are laptops replaced")["results"]
    (copy,) = [hit for hit in hits if hit["document"].startswith("c") and hit["document"] not in NOTES]
    assert len(copy["also_in"]) == 5 and len(hits) == 5
    assert "newer" in [hit["document"] for hit in hits]


def test_a_short_text_under_another_title_is_no_copy(engine):
    engine.ingest(
        documents=[{"id": land, "title": f"Returns in {land}", "text": "30 days"} for land in ("Peru", "Mali")]
    )
    assert sorted(found(engine, "returns")) == ["Mali", "Peru"]


def test_a_copied_file_brings_no_more_passages_than_one_file_may(engine, tmp_path):
    manual = "".join(f"# Part {n}\n\nThe walnut {prose(n, 30)}\n\n" for n in range(6))
    engine.ingest(write_files(tmp_path / "docs", {f"copy{n}/manual.md": manual for n in range(8)}))
    hits = engine.search("walnut")["results"]
    assert [(len(hit["also_in"]), hit["more_copies"]) for hit in hits] == [(5, 2), (5, 2)]


def test_a_passage_that_holds_a_short_query_word_for_word_is_a_candidate_with_a_part_for_it(engine):
    others = {f"d{n}": f"Time to go: the right time has come, so go right now. {prose(n, 2)}" for n in range(120)}
    engine.ingest(documents=inline({**others, "quote": f"{prose(0, 150)} It will go right in time. {prose(1, 150)}"}))
    assert "quote" not in found(engine, "go right in time", mode="keyword", limit=100, max_tokens=20_000)
    parts = engine.explain_ranking("go right in time", "quote")["target"]["parts"]
    assert {"name": "verbatim", "rank": None, "raw": 1, "contribution": 6} in parts
    assert "verbatim" not in str(engine.explain_ranking("go right in time", "quote", where=["path=d1"])["results"])


def test_a_name_finds_its_definition_above_its_many_uses(engine, tmp_path):
    def method(name):
        return f'    def {name}(self):\n        """{prose(name, 170)}"""\n\n'

    uses = {f"use{n}.py": f"prices: PriceList = PriceList()\nPriceList.net_price(prices, {n})\n" for n in range(120)}
    defined = f'class PriceList:\n    """{prose(0, 170)}"""\n\n{method("net_price")}{method("gross")}'
    engine.ingest(write_files(tmp_path / "code", {"shop.py": defined, **uses}))
    of_the_class = ["PriceList", "class PriceList", "where is PriceList defined?", "app.shop.PriceList"]
    of_the_method = ["net_price()", "PriceList.net_price", "PriceList::net_price", "shop.PriceList.net_price"]
    for query in of_the_class + of_the_method:
        reply, explained = engine.search(query), engine.explain_ranking(query)
        assert reply["results"][0]["title"] == "shop.py > PriceList" + " > net_price" * (query in of_the_method), query
        assert "this name" not in str(reply["notes"])
        assert {"name": "heading", "rank": None, "raw": 1, "contribution": 6} in explained["results"][0]["parts"]
        assert "having the name as its heading gives 6" in explained["summary"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("definition of entropy", ["entropy"]),
        ("class Paginator", ["Paginator"]),
        ("def paginate", ["paginate"]),
        ("os.path.join", ["os.path.join", "path.join", "join"]),
        ("settings.local.json", ["settings.local.json", "local.json"]),
        *((query, [query]) for query in ("config.json", "v1.2.3", "src/app.test.js")),
        *((query, []) for query in ("wave function", "class action", "where is the exit", "why is net_price slow")),
    ],
)
def test_only_a_query_that_asks_for_a_name_seeks_a_heading(query, names):
    assert names_asked_for(query) == names


def test_a_name_that_stands_nowhere_is_said_to(indexed_handbook):
    reply = indexed_handbook.search("save_user_prefs")
    assert reply["results"][0]["document"] == "ops/prefs.py" and "No passage holds this name" in reply["notes"][0]
    for query in ("load_user_prefs", "loadUserPrefs", "reimbursement", "where is save_user_prefs"):
        assert "this name" not in str(indexed_handbook.search(query)["notes"])


def test_a_few_common_words_are_trusted_less_than_many_rare_ones(indexed_handbook):
    short, long = (
        indexed_handbook.explain_ranking(query)["fusion"]["keyword_trust"]
        for query in ("day", "container image releases on Tuesdays with garlic, basil and tomatoes by email")
    )
    assert 0 < 3 * short < long < 1


def test_repeating_one_word_of_two_is_no_strong_match(engine):
    engine.ingest(documents=inline({**NOTES, "snake": "Python, python, python.", "yard": f"{prose(1, 40)} asyncio"}))
    assert engine.search("python asyncio", mode="keyword")["match"] == "weak"


def test_a_list_of_no_weight_vouches_for_nothing(engine):
    texts = {"show": "Doctor Who travels in a police box.", "clinic": "The physician examined the infant."}
    engine.ingest(documents=inline(texts))
    reply = engine.explain_ranking("a doctor checked a baby", "clinic", alpha=0)
    assert (reply["match"], reply["target"]["lost_at"]) == ("weak", "candidates")
    assert "The vector list has the weight 0" in reply["summary"]
