import json
import math
import shutil
import tempfile
from html.parser import HTMLParser
from urllib.parse import unquote

import numpy as np
import pytest
from scipy import stats

from support import (
    MODEL,
    OTHER_MODEL,
    RERANKER,
    WORDS,
    catalog_rows,
    found,
    inline,
    prose,
    whyrank,
    whyrank_json,
    write_files,
)
from whyrank.config import collection_index
from whyrank.errors import InvalidInputError
from whyrank.evaluation.metrics import paired_gain
from whyrank.evaluation.tune import WIDENING, held_out_scores

JUDGMENTS = """query,document,grade
when do I get my money back,billing/refunds.md,2
when do I get my money back,billing/invoices.md,1
Italian dinner,kitchen.txt,1
load_user_prefs,ops/prefs.py,1
<script>alert(1)</script> rollback\x1b[31m,ops\\deploy.md,1
"""
SYSTEMS = ["keyword", "vector", "rrf", "convex", "auto"]
SYNONYMS = dict(
    pair.split(":")
    for pair in """automobile:car physician:doctor infant:baby canine:dog feline:cat attorney:lawyer ocean:sea
    cinema:movies currency:money beverage:drink footwear:shoes spectacles:glasses aeroplane:aircraft instructor:teacher
    illness:disease timepiece:clock firearm:gun matrimony:wedding sofa:couch trousers:pants rubbish:garbage
    taxi:cab jail:prison serpent:snake""".split()  # noqa: SIM905
)


@pytest.fixture
def judgments(tmp_path):
    return write_files(tmp_path, {"judgments.csv": JUDGMENTS}) / "judgments.csv"


@pytest.fixture
def beir(tmp_path):
    corpus = [{"_id": f"d {n}", "title": "", "text": f"All about the {word}."} for n, word in enumerate(WORDS)]
    queries = [{"_id": f"q{n}", "text": word} for n, word in enumerate(WORDS)]
    qrels = "query-id\tcorpus-id\tscore\n" + "".join(f"q{n}\td {n}\t1\nq{n}\td 29\t0\n" for n in range(12))
    files = {"corpus.jsonl": corpus, "queries.jsonl": queries}
    files = {name: "\n".join(map(json.dumps, rows)) for name, rows in files.items()}
    return write_files(tmp_path / "words", {**files, "qrels/test.tsv": qrels, "qrels/dev.tsv": qrels})


@pytest.fixture
def misled(engine, tmp_path):
    """An index whose keywords mislead: each query's word stands only in the name of a wrong document."""
    documents = {f"right{n}": f"A note on the {synonym}." for n, synonym in enumerate(SYNONYMS.values())}
    engine.ingest(documents=inline(documents | {word: prose(word, 3) for word in SYNONYMS}))
    rows = "".join(f"{word},right{n}\n" for n, word in enumerate(SYNONYMS))
    return write_files(tmp_path, {"synonyms.csv": "query,document\n" + rows}) / "synonyms.csv"


def by_name(comparison):
    return {system["name"]: system for system in comparison["systems"]}


def test_the_scores_are_those_of_the_searches_that_callers_get(indexed_handbook, judgments):
    reply = indexed_handbook.evaluate(judgments, rerank=False, k=2)
    assert (list(by_name(reply)), reply["queries"], reply["unmatched"]) == (SYSTEMS, 4, [])
    grades, query = {"billing/refunds.md": 2, "billing/invoices.md": 1}, "when do I get my money back"
    row = next(row for row in reply["per_query"] if row["query"] == query)
    for name in SYSTEMS:
        setting = {"mode" if name in ("keyword", "vector") else "fusion": name}
        ranked = found(indexed_handbook, query, limit=10, per_document=1, **setting)
        gain = sum(grades.get(document, 0) / math.log2(rank + 1) for rank, document in enumerate(ranked, 1))
        assert row["ndcg"][name] == pytest.approx(gain / (2 + 1 / math.log2(3)), abs=1e-4)
    assert by_name(reply)["keyword"]["metrics"] | {"nDCG@10": 0} == {"nDCG@10": 0, "recall@2": 0.375, "MRR": 0.5}
    assert reply["baseline"] == "vector" and "too few queries" in reply["summary"]
    ends = [by_name(reply)[name]["metrics"]["nDCG@10"] for name in ("keyword", "auto", "vector")]
    assert reply["alpha_curve"]["auto"][::5] == ends


@pytest.mark.slow
def test_ranx_reads_the_run_files_to_the_same_scores(open_engine, beir, tmp_path):
    import ranx

    reply = open_engine(reranker=RERANKER).evaluate(beir, runs=tmp_path / "runs")
    assert list(by_name(reply)) == [*SYSTEMS, "rerank"] and "Reranking changes auto by" in reply["summary"]
    qrels = ranx.Qrels.from_file(str(tmp_path / "runs/scored.qrels"), kind="trec")
    for name, system in by_name(reply).items():
        run = ranx.Run.from_file(str(tmp_path / f"runs/{name}.run"), kind="trec")
        theirs = ranx.evaluate(qrels, run, ["ndcg@10", "recall@10", "mrr"], make_comparable=True)
        assert list(system["metrics"].values()) == pytest.approx(list(theirs.values()), abs=1e-4)


def test_odd_ids_stay_one_column_of_a_run_file(engine, tmp_path):
    ids = ["a b", "tab\tline\nend", "50%20", "no\u00a0break", "#tag", "日本語"]
    engine.ingest(documents=inline(dict(zip(ids, WORDS, strict=False))))
    rows = [{"query_id": id_, "query": word, "document": id_} for id_, word in zip(ids, WORDS, strict=False)]
    write_files(tmp_path, {"odd.json": json.dumps(rows)})
    engine.evaluate(tmp_path / "odd.json", rerank=False, runs=tmp_path)
    lines = [line.split() for line in (tmp_path / "keyword.run").read_text("utf-8").splitlines()]
    assert [(unquote(query), unquote(document)) for query, _, document, *_ in lines] == [(id_, id_) for id_ in ids]
    assert all(len(line) == 6 and not line[0].startswith("#") for line in lines)


def test_the_interval_is_that_of_a_paired_t_test():
    ours, baseline = np.random.default_rng(0).random((2, 30))
    low, high = stats.ttest_rel(ours, baseline).confidence_interval()
    assert paired_gain(ours, baseline) == pytest.approx({"mean": (low + high) / 2, "low": low, "high": high}, abs=1e-4)


def test_the_verdict_says_when_hybrid_search_hurts(engine, misled):
    reply = engine.evaluate(misled, rerank=False)
    assert reply["summary"].startswith("Hybrid search hurts here") and reply["per_query"][0]["gain"] < 0


def test_ids_that_match_nothing_are_reported_and_not_scored(indexed_handbook, judgments):
    clean = indexed_handbook.evaluate(judgments, rerank=False)
    judgments.write_text(JUDGMENTS + "Italian dinner,pasta.md,1\nholidays,leave.md,1\n")
    reply = indexed_handbook.evaluate(judgments, rerank=False)
    assert reply["unmatched"] == ["pasta.md", "leave.md"] and reply["per_query"] == clean["per_query"]
    assert "leave.md, pasta.md" in reply["notes"][0] and "Left out 1 of 5 queries" in reply["notes"][1]
    judgments.write_text("query,document\nholidays,leave.md\n")
    with pytest.raises(InvalidInputError, match=r"No relevant document is in the index: leave\.md"):
        indexed_handbook.evaluate(judgments)


def test_an_id_in_two_sources_needs_its_source(engine, tmp_path):
    engine.ingest(documents=inline({"note": "walnut"}), source="nuts")
    engine.ingest(documents=inline({"note": "harbor"}), source="places")
    write_files(
        tmp_path, {"a.csv": "query,document\nwalnut,note", "b.csv": "query,document,source\nwalnut,note,places"}
    )
    with pytest.raises(InvalidInputError, match="fits several documents"):
        engine.evaluate(tmp_path / "a.csv", rerank=False)
    assert by_name(engine.evaluate(tmp_path / "b.csv", rerank=False))["auto"]["metrics"]["MRR"] == 0.5


def test_the_command_prints_a_table_and_writes_a_report_in_which_text_stays_text(handbook, judgments, index, tmp_path):
    report = tmp_path / "out/report.html"
    done = whyrank(
        "eval", judgments, "--in", handbook, "--index", index, "--model", MODEL, "--no-rerank", "--html", report
    )
    assert (done.returncode, done.stderr) == (0, "") and "\x1b" not in done.stdout
    assert all(f"\n{name} " in done.stdout for name in SYSTEMS) and "too few queries" in done.stdout
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(report.read_text("utf-8"))
    assert not {"script", "link", "img", "src", "href"} & set(tags)
    assert tags.count("circle") == 33 and any("<script>alert(1)</script> rollback" in text for text in texts)


def test_a_report_is_never_written_over_the_judgments(indexed_handbook, judgments):
    with pytest.raises(InvalidInputError, match=r"ends in \.html"):
        indexed_handbook.evaluate(judgments, html=judgments)
    assert judgments.read_text() == JUDGMENTS


def test_other_passage_sizes_are_tried_in_scratch_indexes(engine, index, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(write_files(tmp_path / "scratch", {})))
    engine.ingest(documents=inline({"long": f"{prose(1, 150)} Depreciation of equipment.", "other": prose(2, 150)}))
    before = catalog_rows(index, "SELECT * FROM passages")
    write_files(tmp_path, {"one.csv": "query,document\ndepreciation,long"})
    reply = engine.evaluate(tmp_path / "one.csv", rerank=False, passage_tokens=[64, 512])
    (small,) = reply["other_sizes"]
    assert (reply["passages"], small["passage_tokens"]) == (2, 64) and small["passages"] > 8
    assert by_name(small)["vector"]["metrics"]["MRR"] == 1
    assert catalog_rows(index, "SELECT * FROM passages") == before and not list((tmp_path / "scratch").iterdir())


@pytest.mark.slow
def test_a_beir_folder_is_indexed_apart_from_the_users_documents(beir):
    try:
        reply = whyrank_json("eval", beir, "--model", MODEL, "--no-rerank", "--split", "dev", "--sample", 11)
    finally:
        shutil.rmtree(collection_index(beir, MODEL))
    assert (reply["queries"], reply["passages"], by_name(reply)["auto"]["metrics"]["nDCG@10"]) == (11, 30, 1)
    assert "makes no clear difference" in reply["summary"]
    assert "beir-words" not in [source["name"] for source in whyrank_json("status")["sources"]]


def test_a_beir_corpus_follows_its_file_and_never_joins_other_documents(open_engine, beir, tmp_path):
    engine, other = open_engine(), open_engine(tmp_path / "other")
    engine.evaluate(beir, rerank=False)
    (beir / "corpus.jsonl").write_text((beir / "corpus.jsonl").read_text().partition("\n")[2])
    assert engine.evaluate(beir, rerank=False)["unmatched"] == ["d 0"]
    other.ingest(documents=inline({"d 3": "dolphin"}))
    reply = other.evaluate(beir, rerank=False)
    assert reply["queries"] == other.status()["documents"] == 1 and "not corpus.jsonl" in reply["notes"][-1]


def test_each_beir_folder_is_scored_on_its_own_corpus_and_none_joins_configured_sources(open_engine, beir, handbook):
    engine, reversed_ = open_engine(), shutil.copytree(beir, beir.with_name("reversed"))
    rows = (json.dumps({"_id": f"d {n}", "text": word}) for n, word in enumerate(reversed(WORDS)))
    (reversed_ / "corpus.jsonl").write_text("\n".join(rows))
    scores = [
        by_name(engine.evaluate(folder, rerank=False))["keyword"]["metrics"]["MRR"] for folder in (beir, reversed_)
    ]
    assert scores == [1, 0]
    write_files(beir.parent, {"whyrank.toml": '[sources.handbook]\npath = "handbook"'})
    configured = open_engine(beir.parent / "configured", config=beir.parent / "whyrank.toml")
    with pytest.raises(InvalidInputError, match="No relevant document is in the index"):
        configured.evaluate(beir, rerank=False)
    assert [source["name"] for source in configured.sources()] == ["handbook"]


def test_any_copy_of_a_document_is_scored_at_the_place_of_its_text(engine, tmp_path):
    engine.ingest(
        documents=inline({f"copy {n}": "Paid leave is thirty days." for n in range(9)} | {"rule": "Leave early."})
    )
    rows = "".join(f"q{n},paid leave,copy {n}\n" for n in range(9)) + "last,paid leave,rule"
    write_files(tmp_path, {"a.csv": "qid,query,document\n" + rows, "queries": "q1 paid leave"})
    reply = engine.evaluate(tmp_path / "a.csv", rerank=False, runs=tmp_path)
    assert [system["metrics"]["MRR"] for system in reply["systems"]] == [(9 + 1 / 2) / 10] * len(SYSTEMS)
    (tmp_path / "one.qrels").write_text((tmp_path / "scored.qrels").read_text().splitlines()[1])
    assert engine.evaluate(tmp_path / "one.qrels", queries=tmp_path / "queries", rerank=False)["unmatched"] == []


def test_tune_stores_a_real_gain_for_every_process_until_it_is_reset(engine, open_engine, misled, index):
    assert found(engine, "automobile")[0] == "automobile"
    reply = open_engine().tune(misled, rerank=False)
    assert reply["stored"] and "the vector list alone" in reply["summary"] and reply["gain"]["low"] > 0
    assert engine.status()["tuning"] == reply["tuning"]
    assert found(engine, "automobile") == found(engine, "automobile", mode="vector")
    assert engine.explain_ranking("automobile")["fusion"]["tuned"] is True
    for explicit in ({"alpha": 0.1}, {"mode": "keyword"}, {"fusion": "rrf"}):
        assert found(engine, "automobile", **explicit)[0] == "automobile"
    scores = {name: system["metrics"] for name, system in by_name(engine.evaluate(misled, rerank=False)).items()}
    assert scores["tuned"] == scores["vector"] != scores["auto"]
    assert whyrank_json("tune", "--reset", "--index", index)["tuning"] is None
    assert found(engine, "automobile")[0] == "automobile" and "tuning" not in engine.status()


def test_a_tuning_outlives_a_rebuild_but_not_a_change_of_model(engine, misled):
    engine.tune(misled, rerank=False)
    engine.reindex()
    assert "tuning" in engine.status()
    engine.reindex(OTHER_MODEL)
    assert "tuning" not in engine.status()


def test_a_tuning_never_hides_a_document_that_waits_for_its_vector(engine, misled, index):
    engine.tune(misled, rerank=False)
    engine.ingest(documents=inline({"fresh": "Depreciation of equipment."}))
    engine.close()
    catalog_rows(index, "INSERT INTO vector_queue SELECT 1, max(slot), 0 FROM passages")
    reply = whyrank_json("search", "depreciation", "--index", index, "--wait", 0)
    assert reply["results"][0]["document"] == "fresh" and "pending" in reply["notes"][0]


def test_tune_stores_nothing_without_a_gain_or_on_few_queries(open_engine, engine, misled, beir, tmp_path):
    few = engine.tune(misled, rerank=False, sample=12)
    assert not few["stored"] and "takes 20 queries" in few["summary"] and "tuning" not in engine.status()
    (beir / "qrels/test.tsv").write_text(
        "query-id\tcorpus-id\tscore\n" + "".join(f"q{n}\td {n}\t1\n" for n in range(25))
    )
    perfect = open_engine(tmp_path / "other", reranker=RERANKER).tune(beir)
    assert not perfect["stored"] and "no setting is clearly better" in perfect["summary"]


def test_picking_the_best_of_many_by_luck_shows_no_held_out_gain():
    gains = []
    for seed in range(40):
        scores = np.random.default_rng(seed).random((30, 50))
        assert scores.mean(axis=1).max() > 0.54
        gains.append(held_out_scores(scores, np.zeros(30)).mean() - 0.5)
    assert abs(np.mean(gains)) < 0.02


def test_luck_passes_for_a_real_gain_no_more_often_than_the_interval_allows():
    draws = (np.random.default_rng(seed).random((30, 40)) for seed in range(200))
    gains = (paired_gain(held_out_scores(scores, np.zeros(30)), scores[0], WIDENING) for scores in draws)
    assert sum(gain["low"] > 0 for gain in gains) <= 5
