"""Searches as the index grows. The larger indexes are derived from a real one, since embedding them would take hours.

Each passage is a stretch of 80 real words, and its vector a blend of the real one there with another, plus noise.
"""

import re
import shutil
import tempfile
import time
from contextlib import closing
from sqlite3 import connect

import numpy as np

from common import header, percentile, row
from interfaces import resident_mb, stdio, timed
from whyrank.access import OWNER
from whyrank.arguments import InlineDocument, SearchArguments
from whyrank.engine import Engine
from whyrank.indexing.rounds import waiting_texts
from whyrank.indexing.vectors import keep_up, store_vectors
from whyrank.models.embedder import unit
from whyrank.retrieval.reranking import Patience
from whyrank.stores.index import Index
from whyrank.stores.jobs import Report
from whyrank.stores.spaces import active_space
from whyrank.stores.vector_copy import VectorCopy
from whyrank.sync.inline import put_documents

WORDS, PASSAGES_A_DOCUMENT, DOCUMENTS_A_WRITE = 80, 10, 2000
WORD = re.compile(r"[\w(][!-~]{0,20}", re.ASCII)
FILTERS = {"None": [], "50%": ["half=1"], "10%": ["tenth=3"], "1%": ["hundredth=7"]}
SEARCHES, RECALL_QUERIES = 150, 100


def real_text(real):
    """Its words, the passage of each, and the passages' vectors."""
    with closing(connect(real / "catalog.sqlite")) as db:
        rows = db.execute("SELECT text, slot FROM passages ORDER BY id").fetchall()
        model, probe = db.execute("SELECT model, probe FROM spaces").fetchone()
    words = [[word for word in text.split() if WORD.fullmatch(word)] for text, _ in rows]
    vectors = VectorCopy(next(real.glob("vectors-*")), len(probe) // 4).matrix().rows([slot for _, slot in rows])
    return [word for some in words for word in some], np.repeat(range(len(rows)), list(map(len, words))), vectors, model


def derive(real, folder, count):
    words, passage_at, vectors, model = real_text(real)
    chance = np.random.default_rng(0)
    step = (len(words) - WORDS) / count
    starts = (chance.permutation(count) * step).astype(int).reshape(-1, PASSAGES_A_DOCUMENT)

    def document(n):
        text = "".join(f"# {at}\n{' '.join(words[at : at + WORDS])}\n\n" for at in starts[n].tolist())
        return InlineDocument(id=f"{n}.md", text=text, metadata={"half": n % 2, "tenth": n % 10, "hundredth": n % 100})

    with Engine(folder, model=model) as engine, closing(index := Index(folder)):
        engine.load_model()
        for first in range(0, len(starts), DOCUMENTS_A_WRITE):
            documents = [document(n) for n in range(first, min(first + DOCUMENTS_A_WRITE, len(starts)))]
            put_documents(index, engine._registry, OWNER, "derived", documents, Report())
            with index.catalog.read() as db:
                rows = waiting_texts(db, space := active_space(db), None, count)
            own = vectors[passage_at[[int(each["text"][2:].partition("\n")[0]) + WORDS // 2 for each in rows]]]
            blend = own + 0.4 * vectors[chance.integers(len(vectors), size=len(own))]
            blend += 0.3 * unit(chance.standard_normal(own.shape, np.float32))
            store_vectors(index, space, [(each["slot"], each["digest"]) for each in rows], unit(blend))
            keep_up(index, space.id, is_idle=False)
        keep_up(index, space.id, is_idle=True)


def recall(index, queries, filters):
    """The share of an exact scan's ten best that the vector list's ten best hold, under each filter."""
    asked, shares = [queries.usual() for _ in range(RECALL_QUERIES)], []
    with Engine(index, whole_index=True) as engine, engine._searcher.reading() as (db, snapshot):
        model, matrix = engine._searcher.models.embedder(snapshot.space, None), snapshot.matrix
        vectors = np.stack([model.embed_query(query).vector for query in asked])
        blocks = np.array_split(snapshot.passages.slots, 1 + matrix.slots // 50_000)
        exact = np.hstack([vectors @ matrix.rows(slots).T for slots in blocks])
        view, found = engine._view(db, OWNER), 0
        for where in filters:
            for query, cosines in zip(asked, exact, strict=True):
                arguments = SearchArguments(query=query, mode="vector", where=where)
                lists = engine._searcher.gather(db, snapshot, view, arguments, [], Patience(None, None))
                tenth = np.partition(cosines[lists.allowed.rows], -10)[-10]
                best = snapshot.passages.rows_of(list(lists.vector.top(100))[:10])
                found += np.count_nonzero(cosines[best] >= tenth - 1e-6)
            shares.append(found / 10 / len(asked))
            found = 0
    return shares


def upkeep_seconds(index):
    """Of a snapshot, and of a `forget` in it."""
    with tempfile.TemporaryDirectory(dir=index.parent) as scratch:
        with Engine(index) as engine:
            started = time.perf_counter()
            engine.snapshot(scratch)
            copying = time.perf_counter() - started
        with Engine(scratch) as engine:
            started = time.perf_counter()
            engine.forget("0.md")
            return copying, time.perf_counter() - started


async def report(real, folder, counts, queries):
    print(f"\n## As the index grows\n\nRecall@10 on the real vectors: {recall(real, queries, [[]])[0]:.3f}\n")
    for count in counts:
        if not (index := folder / f"derived-{count}").exists():
            shutil.rmtree(index.with_suffix(".draft"), ignore_errors=True)
            derive(real, index.with_suffix(".draft"), count)
            index.with_suffix(".draft").rename(index)
        recalls, started = recall(index, queries, FILTERS.values()), time.perf_counter()
        header(f"{count:,} passages: filter", "Its first search, ms", "p50", "p95", "Keyword p50", "Recall@10")
        async with stdio([], index, None) as caller:
            await caller.call("search", query=queries.usual(), mode="vector")
            ready = time.perf_counter() - started
            for (name, where), share in zip(FILTERS.items(), recalls, strict=True):
                first, *hybrid = [
                    await timed(caller.call, "search", query=queries.usual(), where=where) for _ in range(SEARCHES)
                ]
                keyword = [
                    await timed(caller.call, "search", query=queries.usual(), where=where, mode="keyword")
                    for _ in range(SEARCHES // 3)
                ]
                row(
                    name, f"{first:.0f}", percentile(hybrid, 50), percentile(hybrid, 95), percentile(keyword, 50), share
                )
            resident, writes, after = resident_mb(caller.process), [], []
            for _ in range(5):
                writes.append(await timed(caller.call, "ingest", documents=[{"id": "note", "text": queries.usual()}]))
                after.append(await timed(caller.call, "search", query=queries.usual()))
        copying, forgetting = upkeep_seconds(index)
        sizes = {part.name: _megabytes(part) for part in sorted(index.iterdir()) if _megabytes(part)}
        print(f"\nStart to both lists: {ready:.1f} s. Resident: {resident:,} MB. On disk, in MB: {sizes}.")
        print(f"Replacing a document: {np.median(writes):.0f} ms, and the next search {np.median(after):.0f} ms.")
        print(f"A snapshot: {copying:.1f} s. Forgetting one of the first documents: {forgetting:.1f} s.\n")


def _megabytes(path):
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) // 10**6
