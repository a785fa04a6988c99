"""Judged queries put to an index, through the search that callers get."""

import random
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from sqlite3 import Row
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from whyrank.access import View
from whyrank.arguments import MOST_TOKENS, SearchArguments
from whyrank.errors import InvalidInputError, ModelError, NotFoundError, choices
from whyrank.evaluation.judgments import Named, Question
from whyrank.fusion.calibration import BUILT_IN, Constants
from whyrank.records import Progress
from whyrank.replies import counted
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import MOST_COPIES_LISTED, Choice
from whyrank.retrieval.lookup import find_document, only_sources
from whyrank.retrieval.reranking import Patience
from whyrank.retrieval.search import Searcher
from whyrank.stores.selection import in_view

type Setting = Mapping[str, Any]
"""Arguments of search."""
type Run = dict[str, list[str]]
"""For each query's id, its documents in order."""
type Qrels = dict[str, dict[str, int]]

ENDLESS = Patience(None, None)
LEAST_DEPTH = 10
EXAMPLES, LONGEST_EXAMPLE = 5, 60
BREAKS_A_RUN_FILE = re.compile(r"[\s%\x00-\x1f]|^#")
"""A line that starts with `#` is a comment."""


class Query(NamedTuple):
    text: str
    grades: dict[str, int]


@dataclass
class Judged:
    """The queries that can be scored, and what had to be left out."""

    queries: dict[str, Query] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def qrels(self) -> Qrels:
        return {id_: query.grades for id_, query in self.queries.items()}


class Bench:
    """Documents go by their ids, with the source in front where several sources have one id."""

    def __init__(self, searcher: Searcher, view: View, depth: int) -> None:
        view = view.indexed
        self.searcher, self.view, self.depth = searcher, view, max(depth, LEAST_DEPTH)
        self._texts: dict[int, int] = {}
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
        pairs = list(zip(questions, relevant, strict=True))
        usable = [pair for pair in pairs if any(map(labels.get, pair[1]))]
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
        for cause, left_out in (
            ("no document is marked relevant", [q.text for q, grades in pairs if not grades]),
            (
                "no relevant document is indexed",
                [q.text for q, grades in pairs if grades and not any(map(labels.get, grades))],
            ),
        ):
            if left_out:
                example = f"such as “{left_out[0][:LONGEST_EXAMPLE]}”"
                judged.notes.append(f"Left out {len(left_out):,} of {len(pairs):,} queries, {example}: {cause}.")
        if sample and sample < len(usable):
            usable = [usable[at] for at in sorted(random.Random(0).sample(range(len(usable)), sample))]
        for question, grades in usable:
            by_grade = sorted(grades.items(), key=lambda judgment: judgment[1])  # Of two names, the higher grade holds.
            found = {label: grade for named, grade in by_grade if (label := labels[named])}
            judged.queries[_one_word(question.id)] = Query(question.text, found)
        return judged

    def reranker_problem(self, progress: Progress) -> str | None:
        progress("model", 0, 0)
        try:
            self.searcher.reranking.start(self.space).get(None)
        except ModelError as error:
            return f"Reranking was left out. {error}"
        return None

    def timed(self, query: Query, setting: Setting, *, may_be_tuned: bool = False) -> tuple[list[str], float]:
        """The documents, and the seconds from the query to the finished reply."""
        arguments, started = self._arguments(query.text, setting), time.perf_counter()
        with self.searcher.reading() as (db, snapshot):
            candidates = self.searcher.gather(db, snapshot, self.view, arguments, [], ENDLESS)
            trace = self.searcher.answer(candidates, arguments, ENDLESS, may_be_tuned=may_be_tuned)
            seconds = time.perf_counter() - started
            return self._documents(candidates, trace.choice, query), seconds

    def ranked(
        self, query: Query, settings: Sequence[Setting], constants: Sequence[Constants] = (BUILT_IN,)
    ) -> list[list[str]]:
        """The documents under each setting, from one making of the lists."""
        with self.searcher.reading() as (db, snapshot):
            candidates = self.searcher.gather(db, snapshot, self.view, self._arguments(query.text, {}), [], ENDLESS)
            ways = product((self._arguments(query.text, setting) for setting in settings), constants)
            orders = (self.searcher.rank(candidates, arguments, ENDLESS, each) for arguments, each in ways)
            return [self._documents(candidates, order.choice, query) for order in orders]

    def _arguments(self, query: str, setting: Setting) -> SearchArguments:
        return SearchArguments(query=query, limit=self.depth, per_document=1, max_tokens=MOST_TOKENS, **setting)

    def _documents(self, candidates: Candidates, choice: Choice, query: Query) -> list[str]:
        """Which of several equal documents is shown is chance, so the judged ones among them take the hit's place.

        Documents that share only a passage with the hit follow it, as far as the reply lists them.
        """
        documents = []
        for hit in choice.hits:
            own, *copies = candidates.rows([hit.id, *choice.copies_elsewhere(hit, candidates)]).values()
            equals = [own, *(row for row in copies if self._text_of(candidates, row) == self._text_of(candidates, own))]
            documents += [label for label in map(self._label, equals) if label in query.grades] or [self._label(own)]
            documents += [self._label(row) for row in copies[:MOST_COPIES_LISTED] if row not in equals]
        return list(dict.fromkeys(documents))[: self.depth]

    def _text_of(self, candidates: Candidates, passage: Row) -> int:
        """A hash of its document's words."""
        if (document := passage["document"]) not in self._texts:
            rows = candidates.db.execute("SELECT text FROM passages WHERE document = ? ORDER BY start", (document,))
            self._texts[document] = hash(tuple("".join(text for (text,) in rows).split()))
        return self._texts[document]

    def _labels(self, names: Sequence[Named]) -> dict[Named, str | None]:
        labels: dict[Named, str | None] = {}
        with self.searcher.reading() as (db, _):
            try:
                only_sources(db, self.view, list({named.source for named in names if named.source}))
            except NotFoundError as error:
                raise NotFoundError(
                    f"In the judgments' source column: {error} If it means something else, rename it."
                ) from error
            for named in names:
                spellings = dict.fromkeys([named.name, named.name.replace("\\", "/"), unquote(named.name)])
                found = (find_document(db, self.view, name, named.source) for name in spellings)
                labels[named] = next((self._label(document) for document, _ in filter(None, found)), None)
        return labels

    def _label(self, row: Row) -> str:
        return _one_word(f"{row['source_name']}:{row['key']}" if row["key"] in self._shared_ids else row["key"])


def _one_word(name: str) -> str:
    return BREAKS_A_RUN_FILE.sub(lambda found: quote(found[0]), name)
