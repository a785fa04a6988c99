"""What live sources returned, as passages. A result that the index already has is that passage, not a second one."""

from collections.abc import Sequence
from sqlite3 import Row
from typing import NamedTuple

from whyrank.access import View
from whyrank.filters import Condition
from whyrank.records import Source
from whyrank.retrieval.keyword_list import KeywordList
from whyrank.retrieval.lookup import passage_rows
from whyrank.retrieval.snapshot import Selection, Snapshot
from whyrank.stores.catalog import Db
from whyrank.stores.selection import Sql, all_of, in_view, meeting
from whyrank.text import single_line

QUERY_CHARACTERS = 300
LOOKALIKES = 3
SHORTEST_COPY, SHORTEST_EXCERPT = 30, 120
NOT_A_WRITERS = "(SELECT writer FROM sources WHERE id = d.source) = ''"


class LiveAnswer(NamedTuple):
    source: Source
    results: list[tuple[str, str | None]]
    """Each document's id, and from a source that is only asked live, the text that it gave this time."""


class Latest(NamedTuple):
    """What the sources said during this search."""

    answers: Sequence[LiveAnswer] = ()
    gone: frozenset[int] = frozenset()
    """Documents that their source no longer has."""


NOTHING_NEW = Latest()


class LiveLists:
    """`keyword` and `allowed` are those of the indexed sources alone."""

    def __init__(self, db: Db, snapshot: Snapshot, view: View, allowed: Selection, keyword: KeywordList) -> None:
        self._view = view
        self._db, self._passages, self._allowed, self._keyword = db, snapshot.passages, allowed, keyword
        self._groups: dict[str, list[list[int]]] = {}
        self._new: list[Row] = []

    @property
    def new_passages(self) -> list[int]:
        """Those that no indexed source has."""
        return [row["id"] for row in self._new]

    def add(self, answer: LiveAnswer, conditions: Sequence[Condition], gone: frozenset[int]) -> None:
        groups = self._groups.setdefault(f"live:{answer.source.name}", [])
        for key, snippet in answer.results:
            named = Sql("d.source = ? AND d.key = ?", (answer.source.id, key))
            rows = self._rows(all_of([named, in_view(self._view), meeting(conditions, self._view.prefixes)]))
            rows = [row for row in rows if row["document"] not in gone]
            if snippet is not None and (rows := [row for row in rows if row["text"].strip() in snippet]):
                twin = self._twin(rows[0], single_line(snippet.strip("…")))
                self._new += [] if twin else rows
                rows = [twin] if twin else rows
            if rows:  # A gap in the ranks would betray a hidden result.
                groups.append([row["id"] for row in rows])

    def ranks(self, keyword: KeywordList) -> dict[str, dict[int, int]]:
        """By list and passage. Of a document, the passage that fits the query best gets the rank."""
        ranks: dict[str, dict[int, int]] = {name: {} for name in self._groups}
        for name, groups in self._groups.items():
            scores = keyword.scores([id_ for group in groups for id_ in group])
            for rank, group in enumerate(groups, 1):
                ranks[name].setdefault(max(group, key=lambda id_: scores.get(id_, 0)), rank)
        return ranks

    def _twin(self, own: Row, text: str) -> Row | None:
        """Never a writer's document, which could claim any URL or text and so take the result's place."""
        others = [row for row in self._new if row["source"] != own["source"]]
        if own["url"]:
            at_the_url = self._rows(Sql(f"d.url = ? AND {NOT_A_WRITERS}", (own["url"],)))
            is_allowed = self._passages.among([row["id"] for row in at_the_url], self._allowed)
            same = [row for row, keep in zip(at_the_url, is_allowed, strict=True) if keep]
            if same := same or [row for row in others if row["url"] == own["url"]]:
                words = set(text.lower().split())
                return max(same, key=lambda row: len(words & set(row["text"].lower().split())))
        alike = list(self._keyword.for_query(text[:QUERY_CHARACTERS]).top(LOOKALIKES))
        for row in [*(row for row in passage_rows(self._db, self._view, alike).values() if not row["writer"]), *others]:
            known = single_line(row["text"])
            is_copy = text == known and (len(text) >= SHORTEST_COPY or row["key"] == own["key"])
            if is_copy or (len(text) >= SHORTEST_EXCERPT and text in known):
                return row
        return None

    def _rows(self, condition: Sql) -> list[Row]:
        return self._db.execute(
            "SELECT p.id, p.document, p.source, p.text, d.key, d.url FROM documents AS d CROSS JOIN passages AS p"
            f" ON p.document = d.id WHERE {condition.text} ORDER BY p.start",
            condition.parameters,
        ).fetchall()
