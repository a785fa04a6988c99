import random

import pytest

from whyrank.fusion import RankedList, fuse


def ranked(name, scores, **options):
    return RankedList(name, sorted(scores, key=scores.get, reverse=True), scores, **options)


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


def test_calibrated_adds_each_lists_standardised_score_even_for_the_other_lists_candidates():
    keyword = RankedList("keyword", [1], {1: 8.0, 2: 2.0}, spread=2.0)
    vector = RankedList("vector", [2], {1: 0.4, 2: 0.8}, center=0.5, spread=0.1)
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
    lists = [ranked(name, random_scores(generator), weight=generator.random(), center=3) for name in "abc"]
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
