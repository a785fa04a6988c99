"""The Tantivy index. It holds terms and ids, and no stored text."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import tantivy
from numpy.typing import NDArray
from tantivy import Occur, Query

from whyrank.errors import DamagedError, StorageError
from whyrank.stores import bm25
from whyrank.stores.faults import with_clear_errors

WRITER_HEAP_BYTES = 64_000_000
MOST_IN_A_UNION = {"passage": 1000, "document": 1000}
"""A union of a few ids is ten times as fast as a set of them, and longest so where each has few passages."""
MEAN_LENGTH = re.compile(r'"value": ([^,]+),\s*"description": "avgdl')


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    # Signed, since deleting by an unsigned term deletes nothing.
    builder.add_integer_field("passage", indexed=True, fast=True)
    builder.add_integer_field("document", indexed=True)
    builder.add_integer_field("source", indexed=True)
    builder.add_integer_field("audience", indexed=True)
    builder.add_integer_field("length", fast=True)
    builder.add_text_field("language", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("terms", tokenizer_name="whitespace")
    return builder.build()


SCHEMA = _schema()
_with_clear_errors = partial(with_clear_errors, "the keyword index")


class KeywordRow(NamedTuple):
    passage: int
    document: int
    source: int
    audience: int
    language: str
    terms: list[str]


class KeywordIndex:
    """Raises `DamagedError` if its files cannot be opened."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._index = self._opened()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "meta.json").exists()

    def reader(self) -> KeywordReader:
        """The latest commit."""
        with _with_clear_errors():
            self._index.reload()
            return KeywordReader(self._index.searcher())

    def beside_deleted(self) -> list[int]:
        """The passages that share a segment with a deleted one, whose terms go only when they all do."""
        marked = {at for at, segment in enumerate(self._segments()) if segment["deletes"]}
        return self.reader().passages_in(marked) if marked else []

    def drop_strays(self) -> None:
        """What a writer that was killed may have left. The next would want the name of its list of deletions."""
        deletes = {segment["segment_id"].replace("-", ""): segment["deletes"] or {} for segment in self._segments()}
        for file in self._folder.glob("?" * 32 + ".*"):
            segment, _, kind = file.name.partition(".")
            if segment not in deletes or (file.suffix == ".del" and kind != f"{deletes[segment].get('opstamp')}.del"):
                with _with_clear_errors():  # Windows does not delete a file that a reader maps.
                    file.unlink(missing_ok=True)

    def commit(self, removed: Iterable[int] | None, added: Iterable[KeywordRow]) -> None:
        """All or nothing. With `removed` None, `added` replaces everything. The caller holds the write lock."""
        if not self.exists(self._folder):
            raise DamagedError("meta.json is missing")
        # Opened anew, since Tantivy deletes only the files that it knew of when it was opened, or made itself.
        writer = self._opened().writer(WRITER_HEAP_BYTES, 1)  # Not `with`, which would commit after an error too.
        try:
            if removed is None:
                writer.delete_all_documents()
            else:
                writer.delete_documents_by_query(any_id("passage", list(removed)))
            for row in added:
                document = tantivy.Document()
                document.add_integer("passage", row.passage)
                document.add_integer("document", row.document)
                document.add_integer("source", row.source)
                document.add_integer("audience", row.audience)
                document.add_integer("length", len(row.terms))
                document.add_text("language", row.language)
                document.add_text("terms", " ".join(row.terms))
                writer.add_document(document)
            writer.commit()
        finally:
            writer.wait_merging_threads()  # Also frees Tantivy's own lock, and drops what was not committed.

    def _opened(self) -> tantivy.Index:
        with _with_clear_errors():
            index = tantivy.Index(SCHEMA, str(self._folder))
            index.config_reader("manual")
            KeywordReader(index.searcher())  # Some files are missed only when a field is read.
        return index

    def _segments(self) -> Any:
        """In a reader's order, while the write lock is held."""
        return json.loads((self._folder / "meta.json").read_bytes())["segments"]


class KeywordReader:
    """One unchanging picture of the index."""

    def __init__(self, searcher: tantivy.Searcher) -> None:
        self._searcher = searcher
        self.live_passages = searcher.num_docs
        self.languages = sorted(language for language, _ in searcher.terms_with_prefix("language", ""))
        self._counted_mean_length: float | None = None

    @cached_property
    def counted_passages(self) -> int:
        """The number in Tantivy's statistics, which count deleted passages until their segment is merged."""
        return sum(self._searcher.doc_freq("language", language) for language in self.languages)

    def counted_frequency(self, term: str) -> int:
        return self._searcher.doc_freq("terms", term)

    def counted_idf(self, frequency: int) -> float:
        return bm25.rough_idf(frequency, self.counted_passages)

    def counted_mean_length(self, matching: Query) -> float:
        """Tantivy tells it only when it explains a hit, so the query must have one that is scored by BM25."""
        if self._counted_mean_length is None:
            ((_, address),) = self._search(matching, 1, count=False).hits
            explanation = matching.explain(self._searcher, address).to_json()
            self._counted_mean_length = float(MEAN_LENGTH.findall(explanation)[0])
        return self._counted_mean_length

    def languages_among(self, allowed: Query | None) -> list[str]:
        queries = {language: Query.term_query(SCHEMA, "language", language, "basic") for language in self.languages}
        return [language for language, query in queries.items() if self.count(within(query, allowed))]

    def mean_length(self, allowed: Query) -> float:
        return float(self._searcher.aggregate(allowed, {"mean": {"avg": {"field": "length"}}})["mean"]["value"] or 0)

    def passages_in(self, segments: set[int]) -> list[int]:
        hits = self._search(Query.all_query(), max(self.live_passages, 1), count=False).hits
        addresses = [address for _, address in hits if address.segment_ord in segments]
        return cast(list[int], self._searcher.fast_field_values("passage", addresses))

    def count(self, query: Query) -> int:
        return int(self._search(query, 1, count=True).count)

    def top(self, query: Query, limit: int) -> dict[int, float]:
        """Scores by passage, in no certain order among equal ones."""
        return dict(zip(*self._hits(query, limit), strict=True))

    def ranked(self, query: Query, limit: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Passages and their scores, best first, and then by id."""
        found = self._hits(query, limit)
        passages, scores = np.array(found[0], np.int64), np.array(found[1])
        order = np.lexsort((passages, -scores))
        return passages[order], scores[order]

    def saturations(self, query: Query, weight: float, limit: int, mean_length: float) -> dict[int, float]:
        """For a query of one term: each hit's score without its `weight`, and under another mean length."""
        if not (hits := self._search(query, limit, count=False).hits):
            return {}
        scores, addresses = np.array([score for score, _ in hits]), [address for _, address in hits]
        passages, lengths = (
            cast(list[int], self._searcher.fast_field_values(name, addresses)) for name in ("passage", "length")
        )
        stored = np.array(list(map(bm25.stored_length, lengths)))
        counts = bm25.count_behind(scores / weight, stored / self.counted_mean_length(query))
        return dict(zip(passages, bm25.saturation(counts, stored / mean_length).tolist(), strict=True))

    def _hits(self, query: Query, limit: int) -> tuple[list[int], Sequence[float]]:
        if not (hits := self._search(query, max(limit, 1), count=False).hits):
            return [], []
        scores, addresses = zip(*hits, strict=True)
        return cast(list[int], self._searcher.fast_field_values("passage", list(addresses))), scores

    def _search(self, query: Query, limit: int, *, count: bool) -> Any:
        try:
            return self._searcher.search(query, limit, count=count)
        except ValueError as error:
            raise StorageError(f"The keyword index is damaged ({error}). Run `whyrank reindex`.") from error


def terms_query(terms: Sequence[str]) -> Query:
    """One term, or several in a row."""
    if len(terms) == 1:
        return Query.term_query(SCHEMA, "terms", terms[0], "freq")
    return Query.phrase_query(SCHEMA, "terms", list(terms))


def any_id(field: str, ids: Sequence[int]) -> Query:
    if len(ids) > MOST_IN_A_UNION.get(field, 128):
        return Query.term_set_query(SCHEMA, field, ids)
    return Query.boolean_query([(Occur.Should, Query.term_query(SCHEMA, field, id_, "basic")) for id_ in ids])


def either(first: Query, second: Query) -> Query:
    return Query.boolean_query([(Occur.Should, first), (Occur.Should, second)])


def within(query: Query, allowed: Query | None) -> Query:
    """The query's own scores, for the passages that `allowed` matches."""
    if allowed is None:
        return query
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, Query.const_score_query(allowed, 0.0))])
