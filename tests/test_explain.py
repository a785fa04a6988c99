import math

import pytest

from support import found, inline, prose, write_files

SETTINGS = [
    {},
    {"alpha": 0.2},
    {"fusion": "rrf"},
    {"fusion": "convex", "alpha": 0.7},
    {"mode": "keyword"},
    {"mode": "vector"},
]


@pytest.mark.parametrize("options", SETTINGS)
def test_the_parts_add_up_to_the_score_that_search_returned(indexed_handbook, options):
    query = 'refunds of "order #A1932" by email'
    hits = indexed_handbook.search(query, **options)["results"]
    explained = indexed_handbook.explain_ranking(query, **options)["results"]
    assert [(hit["id"], hit["score"]) for hit in explained] == [(hit["id"], hit["score"]) for hit in hits]
    for hit, why in zip(hits, explained, strict=True):
        assert sum(part["contribution"] for part in why["parts"]) == pytest.approx(hit["score"], abs=1e-5)
        assert {part["name"]: part["rank"] for part in why["parts"] if part["rank"]} == hit["ranks"]


def test_the_terms_add_up_to_the_keyword_score(indexed_handbook):
    reply = indexed_handbook.explain_ranking('refunds of "order #A1932" by zeppelin')
    first = reply["results"][0]
    assert set(first["terms"]) == {"refunds", "order", "1932", "a1932", '"a 1932"', '"order a 1932"'}
    assert sum(first["terms"].values()) == pytest.approx(first["parts"][0]["raw"], rel=1e-5)
    assert "billing/refunds.md (lines 5-7) is first" in reply["summary"]
    assert "No passage holds “zeppelin”" in reply["summary"]


def test_auto_can_be_worked_out_again_from_the_parameters_shown(indexed_handbook):
    reply = indexed_handbook.explain_ranking("monthly invoice")
    fusion, (keyword, vector) = reply["fusion"], reply["results"][0]["parts"]
    coverage = keyword["raw"] / fusion["full_match_bm25"]
    assert keyword["contribution"] == pytest.approx(fusion["keyword_weight"] * coverage, rel=1e-4)
    distance, of_an_answer = (
        0.01 + (1 - cosine) / (1 - fusion["unrelated_cosine"]) for cosine in (vector["raw"], fusion["related_cosine"])
    )
    z_score = (math.log(distance, of_an_answer) - fusion["mean_closeness"]) / fusion["closeness_deviation"]
    assert vector["contribution"] == pytest.approx(fusion["vector_trust"] * z_score, rel=1e-4)
    trust = fusion["legibility"] ** 2 * (fusion["standout"] / 7) ** 0.5
    assert fusion["vector_trust"] == pytest.approx(trust, rel=1e-4)


def test_a_target_in_the_results_has_its_rank(indexed_handbook):
    url = indexed_handbook.search("invoice")["results"][0]["url"]
    for name in ("billing/invoices.md", url):
        target = indexed_handbook.explain_ranking("invoice", name)["target"]
        assert target["rank"] == 1 and "lost_at" not in target


@pytest.mark.parametrize(
    ("query", "target", "options", "lost_at", "change"),
    [
        ("invoice", "billing/invoices.md", {"where": ["type=py", "modified>2000-01-01"]}, "filter", "Without type=py"),
        ("Italian dinner", "kitchen.txt", {"mode": "keyword"}, "candidates", "mode=hybrid"),
        ("refund by invoice", "billing/refunds.md", {"limit": 1, "mode": "keyword"}, "fusion", "With "),
        ("refund by invoice", "kitchen.txt", {"max_tokens": 250, "limit": 6}, "budget", "max_tokens="),
    ],
)
def test_a_lost_target_names_the_stage_and_a_remedy_that_works(
    indexed_handbook, query, target, options, lost_at, change
):
    assert target not in found(indexed_handbook, query, **options)
    lost = indexed_handbook.explain_ranking(query, target, **options)["target"]
    assert lost["lost_at"] == lost_at
    assert change in lost["remedy"]["text"]
    assert target in found(indexed_handbook, **lost["remedy"]["arguments"])


def test_a_passage_can_lose_to_its_own_document(indexed_handbook):
    second = indexed_handbook.search("refunds")["results"][1]["id"]
    lost = indexed_handbook.explain_ranking("refunds", second, per_document=1)["target"]
    assert lost["lost_at"] == "per_document"
    assert second in [hit["id"] for hit in indexed_handbook.search(**lost["remedy"]["arguments"])["results"]]


def test_a_distant_target_gets_a_word_that_it_uses(engine):
    texts = {f"d{n}": f"{prose(n, 8)} walnut" for n in range(130)}
    engine.ingest(documents=inline({**texts, "tax": "Depreciation of office equipment."}))
    lost = engine.explain_ranking("walnut", "tax")["target"]
    assert (lost["lost_at"], lost["missing_terms"]) == ("candidates", ["walnut"])
    assert lost["remedy"]["arguments"]["query"].startswith("walnut ")
    assert "tax" in found(engine, **lost["remedy"]["arguments"])


def test_a_copy_a_skipped_file_and_a_stranger_are_told_apart(engine, tmp_path):
    files = {"a.md": "Same words.", "b.md": "Same words.", "build/out.md": "Built.", ".gitignore": "build/"}
    folder = write_files(tmp_path / "project", files)
    engine.ingest(folder)
    assert engine.explain_ranking("words", "b.md")["target"]["lost_at"] == "duplicate"
    assert engine.explain_ranking("words", "c.md")["target"]["lost_at"] == "not_indexed"
    for name in ("build/out.md", str(folder / "build/out.md"), (folder / "build/out.md").as_uri()):
        skipped = engine.explain_ranking("words", name)["target"]
        assert skipped["lost_at"] == "skipped" and "ignore file" in skipped["remedy"]["text"]


def test_a_copy_shares_the_fate_and_the_remedy_of_its_original(engine):
    text = f"Walnut harvest. {prose(1, 25)}"
    engine.ingest(documents=inline({"first": "Walnut, walnut.", "original": text, "copy": text}))
    shown = engine.search("walnut", mode="keyword")["results"][1]
    (folded,) = [copy["document"] for copy in shown["also_in"]]

    def fate(**options):
        target = engine.explain_ranking("walnut", folded, mode="keyword", **options)["target"]
        return target["lost_at"], target["rank"], target["remedy"]["text"]

    assert fate() == ("duplicate", 2, "Its text is in the results already, as result 2.")
    assert fate(limit=1) == ("fusion", 2, "With limit=2, it is in the also_in of result 2.")
    assert fate(max_tokens=150) == ("budget", 2, "With max_tokens=300, it is in the also_in of result 2.")


def test_a_name_that_nearly_fits_gets_a_suggestion(indexed_handbook):
    lost = indexed_handbook.explain_ranking("money", "Refunds.md")["target"]
    assert lost["lost_at"] == "not_indexed" and "Did you mean billing/refunds.md?" in lost["remedy"]["text"]


def test_a_target_without_a_vector_is_explained_in_vector_mode(open_engine, handbook):
    engine = open_engine(paths=handbook)
    engine.refresh(0)
    reply = engine.explain_ranking("invoice", "billing/invoices.md", mode="vector")
    assert reply["target"]["lost_at"] == "candidates" and "it has no vector yet" in reply["summary"]
    assert "billing/invoices.md" in found(engine, **reply["target"]["remedy"]["arguments"])


@pytest.mark.parametrize("target", ["file:///a%00b", "file://[a/b"])
def test_a_target_that_no_file_could_be_is_not_indexed(indexed_handbook, target):
    assert indexed_handbook.explain_ranking("refund", target)["target"]["lost_at"] == "not_indexed"


@pytest.mark.parametrize("query", ["x" * 19_000, '"' + "money back " * 1500 + '"'], ids=["word", "quotation"])
def test_an_explanation_does_not_repeat_a_pasted_text(indexed_handbook, query):
    assert len(str(indexed_handbook.explain_ranking(query))) < 6000
