"""Where a document that the caller expected was lost, and the smallest change that finds it."""

import re
from collections.abc import Callable, Iterator
from sqlite3 import Row
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from whyrank.access import View, is_under, with_folders
from whyrank.arguments import MOST_TOKENS, ExplainArguments, SearchArguments
from whyrank.config import resolve_path
from whyrank.errors import ModelError
from whyrank.explanation.explain import MOST_TERMS_LISTED, explain_hits, quoted, standing
from whyrank.fusion.fuse import Fused
from whyrank.replies import LostAt, Remedy, Target
from whyrank.retrieval.choice import choose
from whyrank.retrieval.lookup import find_document, only_sources, visible_sources
from whyrank.retrieval.search import Trace
from whyrank.stores.catalog import Db, as_json

GREATEST_LIMIT = 100
MODEST_LIMIT = 20
TOKENS_A_HIT = 200
WORD = re.compile(r"[^\W\d_]{4,20}")
LISTS = {"keyword": 0.2, "vector": 0.8}
"""Each with an alpha that leans its way."""
STAGES: dict[LostAt, str] = {
    "candidates": "is among neither list's candidates",
    "fusion": "is below the limit",
    "rerank": "was among the results until the reranker moved it down",
    "duplicate": "was folded into a hit with the same text",
    "per_document": "lost its place to better passages of its own document",
    "budget": "did not fit into max_tokens",
}
Change = tuple[str, dict[str, Any]]


def explain_target(
    arguments: ExplainArguments, trace: Trace, search: Callable[[SearchArguments], Trace]
) -> tuple[Target, str]:
    """The target's fate, and the same in a few sentences."""
    candidates = trace.ranking.candidates
    db, view = candidates.db, candidates.view
    name = arguments.target or ""
    found = find_document(db, view, name, arguments.source)
    if found is None:
        return _absent(db, only_sources(db, view, [arguments.source] if arguments.source else []), name)
    document, passage = found
    own = db.execute("SELECT id FROM passages WHERE document = ?", (document["id"],))
    ids = [passage["id"]] if passage else [id_ for (id_,) in own]
    wanted = set(ids)

    candidate = next((hit for hit in trace.fused if hit.id in wanted), None)
    shown = _shown(trace)
    best = next((hit for hit in trace.choice.hits if hit.id in wanted), candidate)
    best = best or next(hit for hit in trace.ranking.fused(also=ids) if hit.id in wanted)
    (explained,) = explain_hits(trace, [best])
    weighed = sorted(candidates.keyword.clauses, key=lambda weighed: -weighed.importance)
    words = dict.fromkeys(w.clause.label for w in weighed if w.clause.kind == "word")
    held = candidates.keyword.term_scores([best.id])[best.id]
    missing = [word for word in words if word not in held]
    target = cast(Target, {**explained, "missing_terms": missing[:MOST_TERMS_LISTED]})
    place = f"{explained['document']} ({explained['location']})"
    if best.id in shown:
        target["rank"] = shown.index(best.id) + 1
        return target, f"The target, {place}, is result {target['rank']}."

    if not candidates.snapshot.passages.among(ids, candidates.allowed).any():
        target["lost_at"], sentence = "filter", f"The target, {place}, is shut out by `where` or `sources`."
    else:
        target["lost_at"] = _stage(trace, best, wanted) if candidate else "candidates"
        if candidate:
            unlimited = choose(trace.fused, candidates, len(trace.fused), arguments.per_document).hits
            target["rank"] = (unlimited if best in unlimited else trace.fused).index(best) + 1
        rank = f", at rank {target['rank']}" if candidate else ""
        sentence = f"The target, {place}{rank}, {STAGES[target['lost_at']]}: {standing(explained)}."
        if missing and target["lost_at"] in ("candidates", "fusion", "rerank"):
            sentence += f" It does not hold {quoted(missing)}."
    if target["lost_at"] == "duplicate":
        target["remedy"] = Remedy(text=_where_folded(trace, best.id))
    else:
        changes = _changes(arguments, target, trace, candidates.rows([best.id])[best.id])
        target["remedy"] = _first_that_works(arguments, changes, wanted, search)
    return target, f"{sentence} {target['remedy']['text']}"


def _stage(trace: Trace, best: Fused, wanted: set[int]) -> LostAt:
    """For a target that was a candidate."""
    if best in trace.choice.hits:
        return "budget"
    if trace.choice.passed_over.get(best.id) == "duplicate":
        return "duplicate"
    arguments = trace.ranking.arguments
    before = choose(trace.before_rerank or [], trace.ranking.candidates, arguments.limit, arguments.per_document)
    if any(hit.id in wanted for hit in before.hits):
        return "rerank"
    return trace.choice.passed_over.get(best.id, "fusion")


def _where_folded(trace: Trace, passage: int) -> str:
    rank = next(rank for rank, hit in enumerate(trace.choice.hits, 1) if passage in trace.choice.copies.get(hit.id, []))
    return f"Its text is in the results already, as result {rank}."


def _shown(trace: Trace) -> list[int]:
    return [hit.id for hit in trace.choice.hits[: len(trace.reply["results"])]]


def _first_that_works(
    arguments: ExplainArguments, changes: Iterator[Change], wanted: set[int], search: Callable[[SearchArguments], Trace]
) -> Remedy:
    given = arguments.model_dump(exclude_unset=True, exclude={"target", "source"})
    for advice, change in changes:
        tried = SearchArguments.model_construct(**given | change)
        try:
            shown = _shown(search(tried))
        except ModelError:
            continue
        if ranks := [rank for rank, passage in enumerate(shown, 1) if passage in wanted]:
            return Remedy(text=f"{advice}, it is result {ranks[0]}.", arguments=tried.model_dump(exclude_unset=True))
    return Remedy(text="No small change to the search returns it. Fetch it, and search for the words that it uses.")


def _changes(arguments: ExplainArguments, target: Target, trace: Trace, passage: Row) -> Iterator[Change]:
    """Smallest first. A target that a filter shut out may need another change on top."""
    unfiltered: dict[str, Any] = {}
    if target["lost_at"] == "filter":
        for condition in arguments.where[:MODEST_LIMIT]:
            yield f"Without {condition}", {"where": [other for other in arguments.where if other != condition]}
        if arguments.sources:
            yield f"With the source {target['source']} too", {"sources": [*arguments.sources, target["source"]]}
        unfiltered = {"where": [], "sources": []}
        yield "Without the filters", unfiltered
    for advice, change in _ranking_changes(arguments, target, trace, passage):
        yield (f"Without the filters and with {advice}" if unfiltered else f"With {advice}"), unfiltered | change


def _ranking_changes(arguments: ExplainArguments, target: Target, trace: Trace, passage: Row) -> Iterator[Change]:
    def setting(**change: Any) -> Change:
        return " and ".join(f"{name}={str(value).lower()}" for name, value in change.items()), change

    def reaching(rank: int, **change: Any) -> Change:
        tokens = min(TOKENS_A_HIT * rank, MOST_TOKENS)
        return setting(**change, limit=rank, **({"max_tokens": tokens} if tokens > arguments.max_tokens else {}))

    if target["lost_at"] == "budget":
        yield setting(max_tokens=min(2 * arguments.max_tokens, MOST_TOKENS))
        yield setting(max_tokens=MOST_TOKENS)
    if target["lost_at"] == "rerank":
        yield setting(rerank=False)
    if target["lost_at"] == "per_document":
        yield setting(per_document=min(max(arguments.limit, arguments.per_document + 1), GREATEST_LIMIT))
    places = {part["name"]: part["rank"] for part in target["parts"] if part["name"] in LISTS and part["rank"]}
    if places and arguments.mode == "hybrid" and trace.ranking.vector:
        yield setting(alpha=LISTS[min(places, key=places.__getitem__)])
    # A vector search waits for the model, so it is tried only if the model has just answered.
    modes = ["hybrid", "keyword", *(["vector"] if trace.ranking.vector else [])]
    yield from (setting(mode=mode) for mode in modes if mode != arguments.mode)
    ranks: list[tuple[int, dict[str, str]]] = [(target.get("rank", 0), {})]
    ranks += [(rank, {"mode": name}) for name, rank in places.items() if name != arguments.mode]
    ranks = sorted((way for way in ranks if arguments.limit < way[0] <= GREATEST_LIMIT), key=lambda way: way[0])
    yield from (reaching(rank, **mode) for rank, mode in ranks if rank <= MODEST_LIMIT)
    words = _telling_words(trace, passage)
    for added in (" ".join(words[:count]) for count in (1, 2) if count <= len(words)):
        yield f"“{added}” added, which the document uses", {"query": f"{arguments.query} {added}"}
    yield from (reaching(rank, **mode) for rank, mode in ranks if rank > MODEST_LIMIT)
    yield reaching(GREATEST_LIMIT)


def _telling_words(trace: Trace, passage: Row) -> list[str]:
    """The passage's words that the query lacks, by their weight in it."""
    keyword = trace.ranking.candidates.keyword
    asked = {weighed.clause.variants for weighed in keyword.clauses}
    own = keyword.for_query(" ".join(WORD.findall(passage["text"].lower())))
    usable = [weighed for weighed in own.clauses if weighed.query and weighed.clause.variants not in asked]
    return [weighed.clause.label for weighed in sorted(usable, key=lambda weighed: -weighed.importance)]


def _absent(db: Db, view: View, name: str) -> tuple[Target, str]:
    path = resolve_path(url2pathname(urlsplit(name).path) if name.startswith("file:/") else name)
    for source in visible_sources(db, view) if view.caller.is_owner else []:
        keys = [prefix + name for prefix in ("", *view.prefixes)]
        if source.is_synced and path.is_relative_to(source.path):
            keys.append("/".join(path.relative_to(source.path).parts) or path.name)
        for key in keys:
            skipped = db.execute(
                "SELECT key, reason FROM skipped WHERE source = ? AND key IN (SELECT value FROM json_each(?))",
                (source.id, as_json(with_folders(key))),
            ).fetchone()
            if skipped and any(part.source == source.id and is_under(key, part.prefix) for part in view.scope):
                text = f"{skipped['key']} was skipped: {skipped['reason']}."
                return Target(document=key, source=source.name, lost_at="skipped", remedy=Remedy(text=text)), text
    text = f"Nothing indexed here has the id, path or URL {name!r}. Check its spelling, or ingest it."
    return Target(document=name, lost_at="not_indexed", remedy=Remedy(text=text)), text
