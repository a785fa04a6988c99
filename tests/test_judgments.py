"""Judgments as people save them."""

import json

import pytest

from support import write_files
from whyrank.errors import InvalidInputError
from whyrank.evaluation.judgments import read_judgments

CLEAN = 'query,document\n"Café, or tea?",a.md\n"Café, or tea?",b.md\nsecond,17\n'
EXPECTED = {"Café, or tea?": {"a.md": 1, "b.md": 1}, "second": {"17": 1}}
SEMICOLONS = "Query;Document\nCafé, or tea?;a.md\nCafé, or tea?;b.md\nsecond;17\n"
ROWS = [{"query": "Café, or tea?", "relevant": ["a.md", "b.md"]}, {"Question": "second", "doc_id": 17}]
QRELS = "1 0 a.md 1\n1 0 b.md 1\n\n2\tQ0\t17\t1\n"


def read(tmp_path, content, queries=None):
    write_files(tmp_path, {"judgments": content, "queries": queries or ""})
    questions = read_judgments(tmp_path / "judgments", tmp_path / "queries" if queries else None, None)
    return {q.text: {named.name: grade for named, grade in q.grades.items()} for q in questions}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("query,document", " QUERY , Document ID "),
        CLEAN.replace("é", "e\u0301"),
        CLEAN + CLEAN,
        "Search tests, March\n\n" + CLEAN.rstrip(),
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        SEMICOLONS.replace(";", " | "),
        'Path,Notes,Question\na.md,x,"Café,\nor tea?"\nb.md,,"Café,  or tea?"\n17,,second',
        "query;document 1;document 2\nCafé, or tea?;a.md;b.md\nsecond;17;\n",
        "query;document;relevant\nCafé, or tea?;a.md;Yes\nCafé, or tea?;b.md;1,0\nsecond;17;TRUE\n",
        "\n\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"),
        json.dumps(ROWS, indent=2),
        "```json\n" + "\n".join(map(json.dumps, ROWS)) + "\n```\n",
        "n,query,document\n" + "".join(f"{n + 1},{row}\n" for n, row in enumerate(CLEAN.splitlines()[1:])),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize("qrels", [QRELS, "query-id\tcorpus-id\tscore\n1\ta.md\t1\n1\tb.md\t1\n2\t17\t1\n"])
@pytest.mark.parametrize(
    "queries",
    [
        "1\tCafé, or tea?\n2\tsecond\n",
        "qid;Text\n1;Café, or tea?\n2;second\n3;unjudged",
        '{"_id": 1, "text": "Café, or tea?"}\n{"_id": "2", "text": "second"}',
    ],
)
def test_qrels_take_their_texts_from_a_file_of_queries(tmp_path, qrels, queries):
    assert read(tmp_path, qrels, queries) == EXPECTED


def test_qrels_whose_ids_look_like_column_names_have_no_header(tmp_path):
    qrels = "query1\t0\tdoc1\t1\nquery2\t0\tdoc2\t0\n"
    assert read(tmp_path, qrels, "query1\ttea\nquery2\tmilk") == {"tea": {"doc1": 1}, "milk": {"doc2": 0}}


def test_grades_are_kept_and_a_tab_separated_query_may_begin_with_a_quote(tmp_path):
    assert read(tmp_path, '{"query": "q", "documents": {"a": 2, "b": 0, "c": -1}}') == {"q": {"a": 2, "b": 0, "c": 0}}
    assert read(tmp_path, 'query\tdocument\n"exact words" here\ta\n') == {'"exact words" here': {"a": 1}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("first,a.md\nsecond,b.md\n", "no header that names a query and a document"),
        ("query,document\n", "holds no judgments"),
        ("query,document\ntea, or coffee,a.md\n", "line 2: it has more cells than the header"),
        ('query,document\n"tea,a.md\nx,b.md\n', "Check its quotation marks"),
        ("query,document\ntea,a.md\n,b.md\n", "line 3: the query is missing"),
        ("query,document,grade\ntea,a.md,0.5\n", "line 2: the grade '0.5' must be yes, no or a whole number"),
        ("query,document,grade\ntea,a.md,\n", "line 2: the grade '' must be"),
        ("query,document,grade\ntea,a.md,1\ntea,a.md,2\n", "line 3: 'a.md' already has the grade 1"),
        ("qid,query,document\n1,tea,a.md\n1,coffee,b.md\n", "already stands for 'tea'"),
        ('{"query": "tea", "document": "a"}\n{"query": "x"}', "line 2: it names no document"),
        ('{"query": "tea", "document": "a"}\n{oops', "line 2: what begins here is not valid JSON"),
        ('{"query": "tea", "document": "a"\n{}', "line 1: what begins here is not valid JSON"),
        ('{"query": "\\ud83d", "document": "a"}', "line 1: what begins here is not valid JSON"),
        ("query,document,correct\ntea,a.md,1\ntea,b.md,0\n", "The column 'correct' of"),
        ('{"query": "tea", "document": "a", "helpful": false}', "The column 'helpful' of"),
        ("query,document,score,relevant\ntea,a.md,12,no\n", "The column 'relevant' of"),
        (QRELS, "line 1: the query '1' has no text. Give a file of ids and texts with --queries"),
        (b"PK\x03\x04\x00\x00\x01\x02" * 50, "is not a text file"),
    ],
)
def test_an_unclear_file_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(InvalidInputError) as refusal:
        read(tmp_path, content)
    assert message in str(refusal.value)
