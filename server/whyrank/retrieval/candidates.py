"""All that one query finds before any setting of the fusion applies. Each piece is worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from sqlite3 import Row

from whyrank.access import View
from whyrank.arguments import SearchArguments
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.live_lists import Latest
from whyrank.retrieval.lookup import passage_rows
from whyrank.retrieval.snapshot import Selection, Snapshot
from whyrank.retrieval.vector_list import VectorList
from whyrank.stores.catalog import Db


@dataclass(frozen=True)
class Candidates:
    db: Db
    snapshot: Snapshot
    view: View
    arguments: SearchArguments
    allowed: Selection
    background: Selection
    """The passages in view before the filters: against these a word is rare, or a cosine high."""
    keyword: KeywordList
    vector: VectorList | None
    has_all_vectors: bool
    notes: list[str]
    latest: Latest
    live_ranks: dict[str, dict[int, int]]
    """By list and passage."""
    logits: dict[int, float] = field(default_factory=dict)
    """The reranker's, for the passages that it has read."""
    _rows: dict[int, Row] = field(default_factory=dict)

    def serve(self, other: SearchArguments) -> bool:
        """Whether the other search would find the same."""
        own = self.arguments
        is_same = (own.query, own.where, own.sources) == (other.query, other.where, other.sources)
        return is_same and (own.mode != "keyword" or other.mode == "keyword")

    def rows(self, passages: Sequence[int]) -> dict[int, Row]:
        if unread := [id_ for id_ in passages if id_ not in self._rows]:
            self._rows.update(passage_rows(self.db, self.view, unread))
        return {id_: self._rows[id_] for id_ in passages}

    def documents(self, passages: Sequence[int]) -> list[int]:
        return list(self.snapshot.passages.documents[self.snapshot.passages.rows_of(passages)].tolist())
