"""One query's lists, fused as the arguments say."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from whyrank.arguments import SearchArguments
from whyrank.fusion.calibration import Constants, Trust, keyword_trust, vector_trust, verbatim_evidence
from whyrank.fusion.fuse import Contribution, Fusion, Method, RankedList, fuse
from whyrank.fusion.live import with_live_ranks
from whyrank.fusion.support import with_support
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.vector_list import VectorList


@dataclass(frozen=True)
class Ranking:
    candidates: Candidates
    arguments: SearchArguments
    depth: int
    constants: Constants

    @property
    def keyword(self) -> KeywordList | None:
        """None if it takes no part, as for `vector`."""
        return None if self.arguments.mode == "vector" else self.candidates.keyword

    @property
    def vector(self) -> VectorList | None:
        return None if self.arguments.mode == "keyword" else self.candidates.vector

    @property
    def keyword_top(self) -> dict[int, float]:
        return self.keyword.top(self.depth) if self.keyword else {}

    @property
    def vector_top(self) -> dict[int, float]:
        return self.vector.top(self.depth) if self.vector else {}

    @property
    def method(self) -> Method:
        if self.arguments.mode != "hybrid":
            return "raw"
        return "calibrated" if self.arguments.fusion == "auto" else self.arguments.fusion

    @property
    def balance(self) -> tuple[float, float]:
        """The weights that `alpha` gives the keyword and the vector list."""
        alpha = self.arguments.alpha
        if self.keyword is None or self.vector is None or (alpha is None and self.method != "convex"):
            return 1.0, 1.0
        alpha = 0.5 if alpha is None else alpha
        scale = 2 if self.method == "calibrated" else 1  # So that 0.5 is the default there too.
        return scale * (1 - alpha), scale * alpha

    @cached_property
    def trust(self) -> Trust | None:
        if self.vector is None or self.method != "calibrated":
            return None
        best = self.vector.scale.closeness(max(self.vector_top.values(), default=0.0))
        return vector_trust(self.vector.reading, float(self.vector.background.deviations(best)), self.constants)

    @property
    def keyword_trust(self) -> float:
        return keyword_trust(self.candidates.keyword.unique_words, self.constants)

    @property
    def weights(self) -> tuple[float, float]:
        keyword, vector = self.balance
        if self.method != "calibrated":
            return keyword, vector
        keyword *= self.constants.full_match_worth * self.keyword_trust
        return keyword, vector * (self.trust.weight if self.trust else 1.0)

    @property
    def weighty_tops(self) -> tuple[dict[int, float], dict[int, float]]:
        """The keyword and the vector list's best, or none for a list of weight 0, which brings no candidates."""
        return self.keyword_top if self.balance[0] else {}, self.vector_top if self.balance[1] else {}

    def fused(self, also: Sequence[int] = ()) -> Fusion:
        """`also` are scored as well, though no list returned them."""
        mixing = min(self.balance) if self.method == "calibrated" else 0  # So that alpha 0 and 1 give one list's order.
        singled_out = self.candidates.keyword.singled_out if mixing else {}
        holding = (holders.passages for holders in singled_out.values())
        also = list(chain(*holding, *self.candidates.live_ranks.values(), also))
        lists = [self._keyword_list(self.keyword, also)] if self.keyword else []
        lists += [self._vector_list(self.vector, also)] if self.vector else []
        fused = fuse(lists, self.method, rrf_k=self.arguments.rrf_k, also=also)
        for name, ranks in self.candidates.live_ranks.items():
            fused = with_live_ranks(fused, name, ranks, self.method, self.arguments.rrf_k)
        if not mixing:
            return fused
        for name, holders in singled_out.items():
            worth = mixing * verbatim_evidence(holders.in_view, self.constants)
            part = Contribution(name, None, holders.in_view, worth)
            fused = fused.plus_parts(name, dict.fromkeys(holders.passages, part))
        passages = self.candidates.snapshot.passages
        rows = passages.rows_of(fused.ids)
        return with_support(
            fused,
            passages.documents[rows],
            self.vector.vectors(rows) if self.vector else None,
            mixing * self.constants.document_share,
            mixing * self.constants.similar_share,
        )

    def _keyword_list(self, keyword: KeywordList, also: Sequence[int]) -> RankedList:
        top, weight = self.keyword_top, self.weights[0]
        if self.method != "calibrated":
            return RankedList("keyword", list(top), keyword.scores([*top, *also]), weight)
        scores = keyword.scores([*top, *self.vector_top, *also])
        coverage = {id_: score / keyword.full_score for id_, score in scores.items()}
        return RankedList("keyword", list(top), scores, weight, coverage)

    def _vector_list(self, vector: VectorList, also: Sequence[int]) -> RankedList:
        top, others, weight = self.vector_top, [*self.keyword_top, *also], self.weights[1]
        scores = top | vector.scores([id_ for id_ in others if id_ not in top])
        waiting = set(others) - scores.keys()
        if self.trust is None:
            return RankedList("vector", list(top), scores, weight, waiting=waiting)
        deviations = vector.background.deviations(vector.scale.closeness(list(scores.values())))
        evidence = dict(zip(scores, deviations.tolist(), strict=True))
        return RankedList("vector", list(top), scores, weight, evidence, waiting)
