"""The short cuts that a large index takes give what the long way gives."""

import subprocess
import sys
from types import SimpleNamespace

import lancedb
import numpy as np
import pytest

from support import MODEL, catalog_rows, found, inline, prose, wait_until
from whyrank.analysis.language import language_identifier
from whyrank.engine import Engine
from whyrank.indexing import backlog
from whyrank.indexing.preparation import text_to_embed
from whyrank.models.embedder import unit
from whyrank.models.loading import LoadingModel
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.replies import size_of
from whyrank.retrieval import keyword_list, vector_list
from whyrank.stores import right_of_way
from whyrank.stores.vector_copy import RoughQuery, VectorCopy

COUNT = 3000
FILTERS = {(): lambda n: True, ("half=0",): lambda n: n % 2 == 0, ("tenth=3",): lambda n: n % 10 == 3}
FILTERS[("late=true",)] = lambda n: n >= COUNT // 3


def text(n):
    return prose(n, 5 + n % 7) + " zeppelin" * (1 + 2 * (n < COUNT // 3))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    fields = [{"half": n % 2, "tenth": n % 10, "late": n >= COUNT // 3} for n in range(COUNT)]
    with Engine(tmp_path_factory.mktemp("large"), model=MODEL) as engine:
        engine.ingest(documents=[{"id": str(n), "text": text(n), "metadata": fields[n]} for n in range(COUNT)])
        yield engine


def scores(engine, query, **options):
    return [hit["score"] for hit in engine.search(query, limit=100, max_tokens=20_000, **options)["results"]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.slow
def test_the_scan_finds_the_exact_nearest_filtered_or_not(large, monkeypatch, threads):
    monkeypatch.setattr(vector_list, "ROWS_A_THREAD", 50)
    monkeypatch.setattr(vector_list, "MOST_THREADS", threads)
    model = LoadingModel(MODEL).get(None)
    vectors = model.embed([text_to_embed("", text(n)) for n in range(COUNT)], "document")
    for seed, (where, holds) in enumerate(list(FILTERS.items()) * 2):
        cosines = vectors[list(filter(holds, range(COUNT)))] @ model.embed_query(query := prose(-seed, 3)).vector
        found = scores(large, query, mode="vector", where=list(where))
        assert found == pytest.approx(np.sort(cosines)[::-1][:100], abs=5e-5)


@pytest.mark.parametrize("query", ["walnut river", "zeppelin", "zeppelin nosuchword copper"])
@pytest.mark.slow
def test_sifting_a_longer_keyword_list_equals_filtering_inside_it(large, monkeypatch, query):
    sifted = [scores(large, query, mode="keyword", where=list(where)) for where in FILTERS]
    monkeypatch.setattr(keyword_list, "FEWEST_TO_SIFT", COUNT)
    for where, hits in zip(FILTERS, sifted, strict=True):
        assert len(hits) == 100 and hits == pytest.approx(scores(large, query, mode="keyword", where=list(where)))


@pytest.mark.parametrize("dimensions", [1, 63, 384, 3072])
def test_the_copy_keeps_vectors_to_16_bits_wherever_they_are_put(tmp_path, dimensions):
    generator = np.random.default_rng(dimensions)
    vectors, slots = unit(generator.normal(size=(50, dimensions))), [*range(20), *generator.permutation(99)[:30] + 20]
    (copy := VectorCopy(tmp_path, dimensions)).put(slots, vectors)
    stored = copy.matrix().rows(slots)
    assert stored == pytest.approx(vectors, abs=1.6e-5)
    rough, products = RoughQuery(vectors[0]), np.empty(50, np.int32)
    rough.multiply(copy.matrix().upper[slots], products)
    assert products * rough.unit == pytest.approx(vectors @ vectors[0], abs=vector_list.ROUGH_MARGIN)
    copy.replace([(slots, stored)])
    copy.erase(slots[:1])
    assert (copy.matrix().rows(slots) == [np.zeros(dimensions), *stored[1:]]).all()


def test_the_table_follows_the_copy_by_itself(engine, index):
    engine.ingest(documents=inline({"a": "walnut", "b": "pepper"}))
    wait_until(lambda: not catalog_rows(index, "SELECT * FROM unfiled"))
    assert lancedb.connect(index / "vectors-1").open_table("vectors").count_rows() == 2


def test_what_only_writes_need_is_given_back_once_they_rest(engine, monkeypatch):
    rests, rest = [], OpenVinoRuntime.rest
    monkeypatch.setattr(OpenVinoRuntime, "rest", lambda runtime: rests.append(rest(runtime)))
    monkeypatch.setattr(backlog, "REST_SECONDS", 0.1)
    monkeypatch.setattr(backlog, "IDLE_SECONDS", 0.1)
    engine.ingest(documents=inline({"a": "Die Fähre legt im Morgengrauen ab."}))
    wait_until(lambda: rests and not language_identifier.cache_info().currsize)
    engine.ingest(documents=inline({"b": "A zeppelin."}))
    assert found(engine, "airship", mode="vector")[0] == "b"


def test_a_default_reply_is_short_and_a_given_budget_is_used(engine):
    engine.ingest(documents=inline({f"d{n}": prose(n, 250) for n in range(12)}))
    assert 3500 < size_of(engine.search("walnut")) <= 4000
    assert 5500 < size_of(engine.search("walnut", max_tokens=2000)) <= 6000
    assert 5500 < size_of(engine.search("walnut", limit=10)) <= 6000


def test_a_server_writes_the_table_without_loading_lancedb(index):
    script = f"""
import sys
from whyrank.engine import Engine
with Engine(sys.argv[1], model={MODEL!r}) as engine:
    engine.start_serving()
    engine.ingest(documents=[{{"id": name, "text": name}} for name in ("walnut", "pepper", "kettle")])
    engine.forget("pepper")
sys.exit("lancedb" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script, index], timeout=120).returncode == 0
    assert lancedb.connect(index / "vectors-1").open_table("vectors").count_rows() == 2


def test_a_writer_gives_way_to_a_search_but_does_not_starve(monkeypatch):
    clock = SimpleNamespace(now=100.0, sleep=lambda seconds: None)
    clock.monotonic, way, paused = lambda: clock.now, right_of_way.RightOfWay(), []

    def wait_in_vain(condition, seconds):
        paused.append(seconds)
        clock.now += seconds

    monkeypatch.setattr(right_of_way, "time", clock)
    monkeypatch.setattr(way._ended, "wait_for", wait_in_vain)
    way.give()
    assert not paused
    with way.taken():
        for _ in range(1000):
            clock.now += 0.001
            way.give()
    assert sum(paused) == pytest.approx(2, abs=0.1)
