"""Which documents answer which queries, from a CSV or JSONL file, TREC qrels or a BEIR folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from whyrank.arguments import LONGEST_QUERY
from whyrank.errors import InvalidInputError
from whyrank.evaluation.beir import judgment_files
from whyrank.evaluation.rows import Row, read_rows, read_text
from whyrank.text import single_line

QUERY_ID = ("queryid", "qid", "questionid", "topicid")
QUERY = ("query", "question", "querytext", "queries", "questions", "search")
DOCUMENT = """document documents doc docs documentid documentids docid docids docno corpusid relevantdocument
relevantdocuments relevantdoc relevantdocs relevantdocumentid relevantdocid relevantdocids relevantid relevantids
expecteddocument expecteddoc target path filepath file filename url expected relevant id""".split()  # noqa: SIM905
JUDGMENT_COLUMNS = {
    "query_id": QUERY_ID,
    "query": QUERY,
    "document": DOCUMENT,
    "grade": (
        "grade",
        "relevance",
        "rel",
        "relevancescore",
        "relevancegrade",
        "score",
        "rating",
        "judgment",
        "judgement",
        "label",
        "relevant",
        "isrelevant",
    ),
    "source": ("source",),
}
QUERY_COLUMNS = {"query_id": (*QUERY_ID, "id"), "query": (*QUERY, "text", "title")}
GRADE_WORDS = {"yes": 1, "y": 1, "true": 1, "relevant": 1, "no": 0, "n": 0, "false": 0, "irrelevant": 0}
FEW_GRADES = 5
WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,3})(?:[.,]0{1,2})?")
QRELS_LINE = re.compile(r"(\S+)\s+(?:\S+\s+)?(\S+)\s+(\S+)")


class Named(NamedTuple):
    """A document as the judgments call it."""

    name: str
    source: str | None


@dataclass
class Question:
    id: str
    text: str
    grades: dict[Named, int] = field(default_factory=dict)


def read_judgments(path: Path, queries: Path | None, split: str | None) -> list[Question]:
    """`queries` holds the texts, for judgments that give only their ids."""
    if path.is_dir():
        path, own_queries = judgment_files(path, split)
        queries = queries or own_queries
    elif split:
        raise InvalidInputError(f"A split is a part of a BEIR folder, and {path} is not one. Leave --split out.")
    texts = _read_queries(queries) if queries else {}
    questions: dict[str, Question] = {}
    rows = _judgment_rows(path)
    _check_columns(path, rows)
    for row in rows:
        id_ = row.text("query_id")
        text = _query_text(row, id_, texts, queries)
        question = questions.setdefault(id_ or text, Question(id_ or f"q{len(questions) + 1}", text))
        if question.text != text:
            raise row.error(f"the query id {id_!r} already stands for {question.text!r}")
        for named, grade in _grades(row):
            if question.grades.setdefault(named, grade) != grade:
                raise row.error(f"{named.name!r} already has the grade {question.grades[named]} for this query")
    if not questions:
        raise InvalidInputError(f"{path} holds no judgments.")
    if len({question.id for question in questions.values()}) < len(questions):
        raise InvalidInputError(f"{path} gives ids to some of its queries only. Give one to all, or to none.")
    return list(questions.values())


def _judgment_rows(file: Path) -> list[Row]:
    text = read_text(file)
    rows = read_rows(file, text, JUDGMENT_COLUMNS, lambda has: "document" in has and bool(has & {"query", "query_id"}))
    if rows is not None:
        return rows
    rows = []
    for place, line in _lines(text):
        if not (found := QRELS_LINE.fullmatch(line)) or not (rows or WHOLE_NUMBER.fullmatch(found[3])):
            if rows:
                raise Row(file, place, {}).error("a line of TREC qrels is a query id, 0, a document id and a grade")
            raise InvalidInputError(
                f"{file} has no header that names a query and a document column, and is not TREC qrels. "
                "Make its first line: query,document"
            )
        rows.append(Row(file, place, {"query_id": [found[1]], "document": [found[2]], "grade": [found[3]]}))
    return rows


def _check_columns(file: Path, rows: list[Row]) -> None:
    """A column that is passed over must not be one that says which rows are not relevant."""
    values: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        for name, value in row.others.items():
            values[name] |= {str(value).strip().lower()} - {"", "none"}
    has_grades = any("grade" in row.cells for row in rows)
    for name, words in values.items():
        grades = {_as_grade(word) for word in words}
        is_row_number = len(words) == len(rows) > FEW_GRADES or not name.strip()
        could_deny = 0 in grades and None not in grades and not is_row_number
        if could_deny and (not has_grades or name.strip().lower() in JUDGMENT_COLUMNS["grade"]):
            raise InvalidInputError(
                f"The column {name!r} of {file} looks like grades. If it is, name it grade, and no other column so. "
                "If not, remove it."
            )


def _read_queries(file: Path) -> dict[str, str]:
    text = read_text(file)
    rows = read_rows(file, text, QUERY_COLUMNS, lambda has: len(has) == len(QUERY_COLUMNS))
    if rows is None:
        split = ((place, line.split(None, 1)) for place, line in _lines(text))
        rows = [Row(file, place, {"query_id": cells[:1], "query": cells[1:]}) for place, cells in split]
    texts: dict[str, str] = {}
    for row in rows:
        id_, query = row.text("query_id"), row.text("query")
        if (id_ or "").startswith("<"):
            raise row.error("TREC's topic markup is not read. Give a line for each query: its id, a tab and its text")
        if id_ is None or query is None:
            raise row.error("it needs a query's id and its text")
        if texts.setdefault(id_, query) != query:
            raise row.error(f"the query id {id_!r} already stands for {texts[id_]!r}")
    return texts


def _lines(text: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            yield f"line {number}", line


def _query_text(row: Row, id_: str | None, texts: dict[str, str], queries: Path | None) -> str:
    text = row.text("query") or texts.get(id_ or "")
    if text is None and id_ is None:
        raise row.error("the query is missing. Give it in every row")
    if text is None:
        remedy = f"{queries} does not have it" if queries else "Give a file of ids and texts with --queries"
        raise row.error(f"the query {id_!r} has no text. {remedy}")
    if len(text) > LONGEST_QUERY:
        raise row.error(f"the query is over {LONGEST_QUERY:,} characters")
    return single_line(text)


def _grades(row: Row) -> Iterator[tuple[Named, int]]:
    if "document" not in row.cells:
        raise row.error("it names no document. Give `document`: an id, or a list of them")
    for cell in row.cells["document"]:
        names = cell if isinstance(cell, list | dict) else [cell]
        for name in names:
            if not isinstance(name, str | int) or isinstance(name, bool):
                raise row.error(f"{name!r} is not a document's id, path or URL")
            given = cell[name] if isinstance(cell, dict) else row.text("grade") if "grade" in row.cells else 1
            word = "" if given is None else str(given).strip().lower()
            if (grade := _as_grade(word)) is None:
                raise row.error(
                    f"the grade {word!r} must be yes, no or a whole number up to 999, with 0 for not relevant"
                )
            yield Named(str(name).strip(), row.text("source")), grade


def _as_grade(word: str) -> int | None:
    number = WHOLE_NUMBER.fullmatch(word)
    return max(0, int(number[1])) if number else GRADE_WORDS.get(word)
