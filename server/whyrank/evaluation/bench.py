"""Judged queries put to an index, through the search that callers get."""

import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Row
from typing import Any, TypeAlias
from urllib.parse import quote

from whyrank.access import View
from whyrank.arguments import MOST_TOKENS, SearchArguments
from whyrank.errors import InvalidInputError, ModelError, choices
from whyrank.evaluation.judgments import Named, Question
from whyrank.fusion.calibration import BUILT_IN, Constants
from whyrank.records import Progress
from whyrank.replies import counted
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import Choice
from whyrank.retrieval.lookup import find_document
from whyrank.retrieval.reranking import Patience
from whyrank.retrieval.search import Searcher
from whyrank.stores.selection import in_view

Setting: TypeAlias = Mapping[str, Any]
"""Arguments of search."""
Run: TypeAlias = dict[str, list[str]]
"""For each query's id, its documents in order."""
Qrels: TypeAlias = dict[str, dict[str, int]]

ENDLESS = Patience(None, None)
LEAST_DEPTH = 10
EXAMPLES = 5
BREAKS_A_RUN_FILE = re.compile(r"[\s%\x00-\x1f]")


@dataclass
class Judged:
    """The queries that can be scored, and what had to be left out."""

    queries: dict[str, str] = field(default_factory=dict)
    qrels: Qrels = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Bench:
    """Documents go by their ids, with the source in front where several sources have one id."""

    def __init__(self, searcher: Searcher, view: View, depth: int) -> None:
        self.searcher, self.view, self.depth = searcher, view, max(depth, LEAST_DEPTH)
        visible = in_view(view)
        with searcher.reading() as (db, snapshot):
            self.space = snapshot.space
            self.passages = len(snapshot.passages.select(db, view).rows)
            shared = f"SELECT key FROM documents AS d WHERE {visible.text} GROUP BY key HAVING count(*) > 1"
            self._shared_ids = {key for (key,) in db.execute(shared, visible.parameters)}

    def judged(self, questions: Sequence[Question], sample: int | None) -> Judged:
        if not self.passages:
            raise InvalidInputError("Nothing is indexed here. Ingest the documents, or name their folder with --in.")
        relevant = [{named: grade for named, grade in question.grades.items() if grade} for question in questions]
        labels = self._labels(list(dict.fromkeys(named for grades in relevant for named in grades)))
        judged = Judged(unmatched=[named.name for named, label in labels.items() if label is None])
        usable = [pair for pair in zip(questions, relevant, strict=True) if any(map(labels.get, pair[1]))]
        examples = choices(judged.unmatched[:EXAMPLES])
        if not usable:
            raise InvalidInputError(
                f"No relevant document is in the index: {examples}. Check --index or --in, and that the judgments "
                "give the ids that search returns. A BEIR folder's corpus is indexed only into an index of its own."
                if labels
                else "The judgments call no document relevant. A grade of 0 means not relevant."
            )
        if judged.unmatched:
            judged.notes.append(
                f"Left out {counted(len(judged.unmatched), 'relevant document')} that nothing in the index matches, "
                f"such as: {examples}."
            )
        if left_out := len(questions) - len(usable):
            judged.notes.append(
                f"Left out {left_out:,} of {len(questions):,} queries: no relevant document is indexed."
            )
        if sample and sample < len(usable):
            usable = [usable[at] for at in sorted(random.Random(0).sample(range(len(usable)), sample))]
        for question, grades in usable:
            id_ = _one_word(question.id)
            judged.queries[id_], judged.qrels[id_] = question.text, {}
            for named, grade in sorted(grades.items(), key=lambda judgment: judgment[1]):
                if label := labels[named]:
                    judged.qrels[id_][label] = grade
        return judged

    def reranker_problem(self, progress: Progress) -> str | None:
        progress("model", 0, 0)
        try:
            self.searcher.reranking.start().get(None)
        except ModelError as error:
            return f"Reranking was left out. {error}"
        return None

    def timed(self, query: str, setting: Setting, *, may_be_tuned: bool = False) -> tuple[list[str], float]:
        """The documents, and the seconds from the query to the finished reply."""
        arguments, started = self._arguments(query, setting), time.perf_counter()
        with self.searcher.reading() as (db, snapshot):
            candidates = self.searcher.gather(db, snapshot, self.view, arguments, [], ENDLESS)
            trace = self.searcher.answer(candidates, arguments, ENDLESS, may_be_tuned=may_be_tuned)
            seconds = time.perf_counter() - started
            return self._documents(candidates, trace.choice), seconds

    def ranked(
        self, query: str, settings: Sequence[Setting], constants: Sequence[Constants] = (BUILT_IN,)
    ) -> list[list[str]]:
        """The documents under each setting, from one making of the lists."""
        with self.searcher.reading() as (db, snapshot):
            candidates = self.searcher.gather(db, snapshot, self.view, self._arguments(query, {}), [], ENDLESS)
            orders = (
                self.searcher.rank(candidates, self._arguments(query, setting), ENDLESS, each)
                for setting in settings
                for each in constants
            )
            return [self._documents(candidates, order.choice) for order in orders]

    def _arguments(self, query: str, setting: Setting) -> SearchArguments:
        return SearchArguments(query=query, limit=self.depth, per_document=1, max_tokens=MOST_TOKENS, **setting)

    def _documents(self, candidates: Candidates, choice: Choice) -> list[str]:
        """Each hit is followed by the copies that it lists."""
        passages = [id_ for hit in choice.hits for id_ in (hit.id, *choice.copies_to_list(hit, candidates))]
        return list(dict.fromkeys(map(self._label, candidates.rows(passages).values())))[: self.depth]

    def _labels(self, names: Sequence[Named]) -> dict[Named, str | None]:
        labels: dict[Named, str | None] = {}
        with self.searcher.reading() as (db, _):
            for named in names:
                spellings = dict.fromkeys([named.name, named.name.replace("\\", "/")])
                found = (find_document(db, self.view, name, named.source) for name in spellings if "\0" not in name)
                labels[named] = next((self._label(document) for document, _ in filter(None, found)), None)
        return labels

    def _label(self, row: Row) -> str:
        return _one_word(f"{row['source_name']}:{row['key']}" if row["key"] in self._shared_ids else row["key"])


def _one_word(name: str) -> str:
    return BREAKS_A_RUN_FILE.sub(lambda found: quote(found[0]), name)
