import json
import threading

import anyio
import numpy as np
import pytest

from support import MODEL, RERANKER, call, catalog_rows, found, inline, prose, served, whyrank_json
from whyrank.errors import UnknownModelError
from whyrank.models.loading import LoadingReranker
from whyrank.models.reranker import OpenVinoReranker, TorchReranker, reference_logits
from whyrank.models.spec import DEFAULT_RERANKER
from whyrank.models.torch_runtime import load_reference
from whyrank.retrieval.reranking import Reranking

QUERY = "How many people live in Berlin?"
TEXTS = {
    "echo": "How many people live in Berlin, and how many people live in Paris, is a question for another day.",
    "answer": "Berlin has a population of 3.7 million people who live within its limits.",
    "museums": "Many people visit Berlin for its museums and live music.",
    **{f"d{n}": prose(n, 15) for n in range(25)},
}


@pytest.fixture
def reranking(open_engine):
    def open_(**options):
        engine = open_engine(**{"reranker": RERANKER} | options)
        engine.ingest(documents=inline(TEXTS))
        return engine

    return open_


@pytest.mark.parametrize("name", [RERANKER, pytest.param(DEFAULT_RERANKER, marks=pytest.mark.slow)])
def test_the_fast_path_agrees_with_sentence_transformers(name):
    reranker = LoadingReranker(name).get(None)
    assert isinstance(reranker, OpenVinoReranker)
    model = load_reference(name, "cpu", may_download=True, kind="reranker")
    texts = [*list(TEXTS.values())[:6], "柏林有三百七十万人口。", "x", prose(1, 900)]
    reference = reference_logits(model, QUERY, texts)
    assert reranker.logits(QUERY, texts) == pytest.approx(reference, abs=0.25)
    assert TorchReranker(model, reranker.spec).logits(QUERY, texts) == pytest.approx(reference, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"fusion": "rrf"}, {"mode": "vector"}])
def test_the_reranker_has_its_own_rank_and_part_for_the_best_twenty(reranking, options):
    engine, options = reranking(), {"limit": 28, "max_tokens": 9000, **options}
    plain, reranked = (engine.search(QUERY, rerank=rerank, **options)["results"] for rerank in (None, True))
    assert not any("rerank" in hit["ranks"] for hit in plain)
    assert sorted(hit["ranks"]["rerank"] for hit in reranked[:20]) == list(range(1, 21))
    assert reranked[20:] == plain[20:]
    assert next(hit for hit in reranked if hit["document"] == "answer")["ranks"]["rerank"] == 1
    explained = engine.explain_ranking(QUERY, rerank=True, **options)
    assert explained["fusion"]["reranked"] == 20
    for hit, why in zip(reranked, explained["results"], strict=True):
        assert sum(part["contribution"] for part in why["parts"]) == pytest.approx(hit["score"], abs=1e-4)


def test_a_target_that_the_reranker_moved_down_is_lost_there(reranking):
    engine, options = reranking(), {"limit": 1, "fusion": "rrf"}
    assert (found(engine, QUERY, **options), found(engine, QUERY, rerank=True, **options)) == (["echo"], ["answer"])
    lost = engine.explain_ranking(QUERY, "echo", rerank=True, **options)["target"]
    assert lost["lost_at"] == "rerank" and "rerank=false" in lost["remedy"]["text"]
    assert found(engine, **lost["remedy"]["arguments"]) == ["echo"]


def test_the_end_of_a_long_passage_reaches_the_reranker(open_engine):
    engine = open_engine(reranker=RERANKER)
    engine.reindex(passage_tokens=2048)
    engine.ingest(documents=inline({"long": f"{prose(1, 900)} {TEXTS['answer']}", "museums": TEXTS["museums"]}))
    ranks = {hit["document"]: hit["ranks"]["rerank"] for hit in engine.search(QUERY, rerank=True)["results"]}
    assert ranks == {"long": 1, "museums": 2}


def test_a_slow_reranker_leaves_the_fused_order_and_a_note(reranking, tmp_path, monkeypatch):
    (tmp_path / "whyrank.toml").write_text('deadline = "200ms"')
    engine, released = reranking(config=tmp_path / "whyrank.toml"), threading.Event()
    engine.load_reranker()
    calls, rerank = [], Reranking.rerank
    monkeypatch.setattr(Reranking, "rerank", lambda *given: calls.append(1) or rerank(*given))
    monkeypatch.setattr(OpenVinoReranker, "logits", lambda *_: released.wait(120) and np.zeros(20))  # A fake stall.
    try:
        for _ in range(2):  # The second finds the reranker still busy.
            reply = engine.search(QUERY, rerank=True)
            assert reply["results"] == engine.search(QUERY)["results"]
            assert reply["notes"] == [
                "The reranker did not finish within the deadline of 0.2 s, so this is the fused order."
            ]
        tries = len(calls)
        remedy = engine.explain_ranking(QUERY, "d3", rerank=True, limit=1)["target"]["remedy"]
        assert remedy["arguments"]["rerank"] is False and len(calls) == tries + 1
        engine.close()
    finally:
        released.set()


def test_a_reranker_that_fails_leaves_the_fused_order_and_a_note(reranking, monkeypatch):
    engine = reranking()
    engine.load_reranker()
    monkeypatch.setattr(OpenVinoReranker, "logits", lambda *_: 1 / 0)  # A fake failure.
    reply = engine.search(QUERY, rerank=True)
    assert reply["results"] == engine.search(QUERY)["results"]
    assert reply["notes"] == ["The reranker failed (division by zero), so this is the fused order."]


def test_a_tuning_with_reranking_uses_the_reranker_that_it_was_chosen_with(reranking, open_engine, index):
    expected = reranking().search(QUERY, rerank=True)
    tuning = json.dumps({"fusion": "auto", "rerank": True, "reranker": RERANKER})
    catalog_rows(index, f"UPDATE spaces SET tuning = '{tuning}'")
    engine = open_engine()
    assert engine.search(QUERY) == expected and engine.load_reranker() == RERANKER
    assert "rerank" not in engine.search(QUERY, rerank=False)["results"][0]["ranks"]


@pytest.mark.slow
def test_an_unknown_reranker_and_an_embedding_model_are_named(reranking, hub, monkeypatch):
    with pytest.raises(UnknownModelError, match="no reranker folder"):
        reranking(reranker="./typo")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    for name, problem in (("nobody/typo", "is not on the hub"), (MODEL, "is not a trained cross-encoder")):
        engine = reranking(reranker=name)
        reply = engine.search(QUERY, rerank=True)
        assert reply["results"] == engine.search(QUERY)["results"]
        assert f"Unknown reranker: {name} {problem}" in reply["notes"][0]


@pytest.mark.anyio
async def test_a_server_answers_while_the_reranker_cannot_be_had(reranking, index, hub, tmp_path):
    reranking()
    hub.stalls, stalled = True, {"HF_ENDPOINT": hub.url, "WHYRANK_CACHE": str(tmp_path / "cache")}
    async with served("--index", index, "--reranker", "nobody/stalled", env=stalled) as client:
        reply = await call(client, "search", query=QUERY, mode="keyword", rerank=True)
    assert reply["results"] and reply["notes"] == ["The reranker is still loading, so this is the fused order."]


@pytest.mark.anyio
async def test_reranking_through_mcp_and_the_command_line(reranking, index):
    expected = reranking().search(QUERY, rerank=True)["results"][0]
    printed = whyrank_json("search", QUERY, "--rerank", "--index", index, "--reranker", RERANKER)
    assert printed["results"][0]["ranks"] == expected["ranks"]
    async with served("--index", index, env={"WHYRANK_RERANKER": RERANKER}) as client:
        with anyio.fail_after(60):
            while (reply := await call(client, "search", query=QUERY, rerank=True))["notes"]:
                await anyio.sleep(0.05)
    assert reply["results"][0]["ranks"] == expected["ranks"]
