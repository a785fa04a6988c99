import random

import numpy as np
import pytest

from whyrank.fusion.blend import blend
from whyrank.fusion.calibration import BUILT_IN, Background, Reading, Scale, vector_trust
from whyrank.fusion.fuse import RankedList, fuse
from whyrank.fusion.support import with_support


def ranked(name, scores, **options):
    return RankedList(name, sorted(scores, key=scores.get, reverse=True), scores, evidence=scores, **options)


def random_scores(generator):
    return {id_: generator.uniform(0.01, 20) for id_ in generator.sample(range(60), generator.randint(2, 40))}


def scores_of(fused):
    return {hit.id: hit.score for hit in fused}


@pytest.fixture(scope="module")
def ranx_fuse():
    import ranx

    def fuse_with_ranx(lists, **options):
        runs = [ranx.Run({"q": {f"{id_:02}": score for id_, score in scores.items()}}) for scores in lists]
        return {int(id_): score for id_, score in ranx.fuse(runs, **options).to_dict()["q"].items()}

    return fuse_with_ranx


@pytest.mark.parametrize("seed", range(10))
def test_rrf_agrees_with_ranx(ranx_fuse, seed):
    generator = random.Random(seed)
    lists, k = [random_scores(generator), random_scores(generator)], generator.choice([1, 10, 60])
    ours = fuse([ranked("a", lists[0]), ranked("b", lists[1])], "rrf", rrf_k=k)
    assert scores_of(ours) == pytest.approx(ranx_fuse(lists, norm=None, method="rrf", params={"k": k}))


@pytest.mark.parametrize("seed", range(10))
def test_convex_agrees_with_ranx(ranx_fuse, seed):
    generator = random.Random(seed)
    lists, alpha = [random_scores(generator), random_scores(generator)], generator.random()
    ours = fuse([ranked("a", lists[0], weight=1 - alpha), ranked("b", lists[1], weight=alpha)], "convex")
    theirs = ranx_fuse(lists, norm="min-max", method="wsum", params={"weights": [1 - alpha, alpha]})
    assert scores_of(ours) == pytest.approx(theirs)


def test_rrf_weighs_each_list_and_counts_ranks_from_one():
    fused = fuse([ranked("a", {1: 9, 2: 5}, weight=0.25), ranked("b", {2: 1}, weight=0.75)], "rrf", rrf_k=10)
    assert scores_of(fused) == pytest.approx({2: 0.25 / 12 + 0.75 / 11, 1: 0.25 / 11})
    assert [hit.ranks for hit in fused] == [{"a": 2, "b": 1}, {"a": 1}]


def test_calibrated_adds_each_lists_evidence_even_for_the_other_lists_candidates():
    keyword = RankedList("keyword", [1], {1: 8.0, 2: 2.0}, weight=2, evidence={1: 2.0, 2: 0.5})
    vector = RankedList("vector", [2], {1: 0.4, 2: 0.8}, evidence={1: -1.0, 2: 3.0})
    assert scores_of(fuse([keyword, vector], "calibrated")) == pytest.approx({1: 4 - 1, 2: 1 + 3})


@pytest.mark.parametrize("method", ["rrf", "convex", "calibrated"])
@pytest.mark.parametrize("alpha", [0, 0.1, 0.5, 0.9, 1])
def test_best_in_both_lists_wins_and_absence_earns_nothing(method, alpha):
    keyword = ranked("keyword", {1: 3.0}, weight=1 - alpha)
    vector = ranked("vector", {1: 0.9, 2: 0.89, 3: 0.1}, weight=alpha)
    first, *others = fuse([keyword, vector], method)
    assert first.id == 1
    assert all(other.score < first.score and other.parts[0].value == 0 for other in others)


@pytest.mark.parametrize("method", ["rrf", "convex", "calibrated"])
@pytest.mark.parametrize("seed", range(5))
def test_contributions_add_up_and_hits_are_in_order(method, seed):
    generator = random.Random(seed)
    lists = [ranked(name, random_scores(generator), weight=generator.random()) for name in "abc"]
    fused = fuse(lists, method)
    assert {hit.id for hit in fused} == {id_ for each in lists for id_ in each.ids}
    assert [hit.score for hit in fused] == sorted((hit.score for hit in fused), reverse=True)
    assert all(hit.score == pytest.approx(sum(part.value for part in hit.parts)) for hit in fused)


def test_a_passage_waiting_for_its_vector_is_not_marked_down():
    keyword = ranked("keyword", {1: 5.0, 2: 4.0, 3: 0.1})
    vector = ranked("vector", {2: 4.0, 4: 3.0}, waiting={1, 3})
    fused = fuse([keyword, vector], "calibrated")
    assert [hit.id for hit in fused] == [1, 2, 4, 3]
    assert [part.name for part in fused[0].parts] == ["keyword", "vector_pending"]


def fused_of(*scores):
    return fuse([ranked("a", dict(enumerate(scores)))], "raw")


def test_closeness_is_0_for_strangers_and_1_for_answers_on_any_models_scale():
    for scale in (Scale(0.0, 0.5), Scale(0.75, 0.85)):
        stranger, answer, twin = scale.closeness([*scale, 1.0])
        assert (stranger, answer) == pytest.approx((0, 1), abs=0.03)
        assert 2 < twin < 10


def test_two_passages_that_barely_differ_are_not_made_to_look_far_apart():
    closeness = np.array([0.50, 0.51])
    assert abs(Background.of(closeness).deviations(closeness)).max() < 0.05
    many = np.random.default_rng(0).normal(0.3, 0.1, 100_000)
    assert Background.of(many) == pytest.approx((0.3, 0.1), abs=0.002)


def test_trust_falls_with_unknown_tokens_short_tokens_and_a_flat_list():
    def trust(known_share=1.0, token_bytes=5.0, standout=9.0):
        return vector_trust(Reading(known_share, token_bytes), standout, BUILT_IN).weight

    assert trust() == 1
    assert trust(known_share=0.5) == trust(token_bytes=2) == pytest.approx(0.25)
    assert 0 < trust(known_share=0) < trust(standout=-1) < trust(standout=3) < 1


def test_a_passage_borrows_from_its_document_and_from_a_leader_like_it():
    vectors = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]])
    hits = with_support(fused_of(10.0, 5.0, 4.0, 2.0, 1.0), [7, 8, 7, 9, 6], vectors, 0.5, 0.8)
    assert scores_of(hits) == pytest.approx({0: 10, 3: 2 + 0.8 * 8, 2: 4 + 0.5 * 6, 1: 5, 4: 1})
    borrowed = [[(part.name, part.via) for part in hit.parts[1:]] for hit in hits[:3]]
    assert borrowed == [[], [("similar", 0)], [("document", 0)]]


@pytest.mark.parametrize("seed", range(20))
def test_support_and_reranking_add_up_and_lower_nobody(seed):
    generator = np.random.default_rng(seed)
    count = int(generator.integers(1, 40))
    fused = fused_of(*generator.normal(size=count).tolist())
    vectors = generator.integers(0, 2, (count, 3)).astype(float)
    supported = with_support(fused, generator.integers(0, 9, count).tolist(), vectors, 0.5, 0.8)
    assert (supported[0].id, supported[0].score) == (fused[0].id, fused[0].score)
    reranked = blend(supported, {hit.id: generator.normal() for hit in supported[:10]}, 4.0)
    assert {hit.id for hit in reranked[:10]} == {hit.id for hit in supported[:10]}
    assert sorted(hit.ranks["rerank"] for hit in reranked[:10]) == list(range(1, min(count, 10) + 1))
    for hit in reranked:
        assert scores_of(fused)[hit.id] <= hit.score == pytest.approx(sum(part.value for part in hit.parts))
