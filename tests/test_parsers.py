"""The small languages that whyrank parses itself take any text: they understand it, or say that they do not."""

import os
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyrank.analysis.query import parse_query
from whyrank.analysis.terms import index_terms
from whyrank.durations import SECONDS, parse_duration
from whyrank.errors import InvalidInputError
from whyrank.filters import Value, format_instant, parse_condition

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
seeded = settings(max_examples=EXAMPLES, derandomize=True, database=None, deadline=None)


def mixed(pieces):
    return st.lists(st.one_of(st.sampled_from([" ", *pieces.split()]), st.text(max_size=3)), max_size=12).map("".join)


VALUES = mixed("2026-10-01 0001-01-01 9999-12-31 T23:59:59 Z +14:00 -23:59 1 , . e999 - $ Mar ٣ ² * ? [ / ** ' \" ; %")
QUERIES = mixed(
    "os . _ / \\ - -> :: Path isFile 3.12 c++ # $ @ ＠ & ( ) , 🎉 ™ ٣ 部署 é ß İ 's \" “ the AND 1a2b3c4d \u200d"
)


@seeded
@given(st.sampled_from(["modified", "path", "type", "title", "size", ""]), mixed("= ! < > ~"), VALUES)
def test_any_filter_selects_or_is_refused(indexed_handbook, field, operator, value):
    for condition in (f"{field}{operator}{value}", *(f"{field}{sign}{value}" for sign in "=>~")):
        with suppress(InvalidInputError):
            hits = indexed_handbook.search("invoice", mode="keyword", where=[condition])["results"]
            assert {hit["document"] for hit in hits} <= {"billing/invoices.md"}
            assert parse_condition(condition).field


@seeded
@given(VALUES)
def test_any_stored_value_can_be_compared_and_shown(text):
    value = Value.of_field(text)
    assert value.number is None or abs(value.number) < float("inf")
    assert value.instant is None or Value.of(format_instant(value.instant)).instant == int(value.instant)


@seeded
@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(list(SECONDS))), min_size=1, max_size=3))
def test_a_duration_is_the_sum_of_its_parts(parts):
    expected = sum(amount * SECONDS[unit] for amount, unit in parts)
    assert parse_duration("".join(f"{amount}{unit}" for amount, unit in parts)) == pytest.approx(expected)


@seeded
@given(mixed("0 1 59 . - e ms s m h d w ٣"))
def test_any_text_is_a_duration_or_is_refused(text):
    with suppress(InvalidInputError):
        assert 0 <= parse_duration(text) < float("inf") and not set(text) & set("-e")


@seeded
@given(QUERIES, st.sampled_from(["en", "de", "tr"]))
def test_a_text_holds_every_word_that_it_asks_for_as_a_query(text, language):
    text = unicodedata.normalize("NFC", text)
    terms = index_terms(text, language)
    assert all(term.split() == [term] for term in terms)
    for clause in parse_query(text, [language]):
        assert clause.kind == "phrase" or any(term in terms for (term,) in clause.variants), clause


@seeded
@given(QUERIES)
def test_any_query_is_answered_and_explained(indexed_handbook, query):
    reply = indexed_handbook.explain_ranking(f"{query} invoice", "kitchen.txt", mode="keyword", limit=10)
    assert "billing/invoices.md" in [hit["document"] for hit in reply["results"]]
    assert all(0 <= start < end <= len(query) for start, end in indexed_handbook.highlights(f"{query} x", query))
