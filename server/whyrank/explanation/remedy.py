"""The smallest change to a search that returns a lost target. Each is run before it is offered."""

import re
from collections.abc import Callable, Iterator
from sqlite3 import Row
from typing import Any

from whyrank.arguments import LONGEST_QUERY, MOST_TOKENS, ExplainArguments, SearchArguments
from whyrank.errors import ModelError
from whyrank.replies import Remedy, Target
from whyrank.retrieval.choice import MOST_COPIES_LISTED
from whyrank.retrieval.search import Trace

GREATEST_LIMIT = 100
MODEST_LIMIT = 20
TOKENS_A_HIT = 200
WORD = re.compile(r"[^\W\d_]{4,20}")
LISTS = {"keyword": 0.2, "vector": 0.8}
"""Each with an alpha that leans its way."""
Change = tuple[str, dict[str, Any]]


def find_remedy(
    arguments: ExplainArguments,
    target: Target,
    trace: Trace,
    passage: Row,
    wanted: set[int],
    search: Callable[[SearchArguments], Trace],
) -> Remedy:
    """`wanted` are the target's passages, and `passage` is the best of them."""
    given = arguments.model_dump(exclude_unset=True, exclude={"target", "source"})
    if trace.missed_rerank:  # Else each try would wait out the deadline again.
        given["rerank"] = False
    for advice, change in _changes(arguments, target, trace, passage):
        try:
            trace_of_try = search(SearchArguments.model_construct(**given | change))
        except ModelError:
            continue
        if trace_of_try.missed_rerank:
            given["rerank"] = False
        if place := _place_of(wanted, trace_of_try):
            return Remedy(text=f"{advice}, it is {place}.", arguments=given | change)
    return Remedy(text="No small change to the search returns it. Fetch it, and search for the words that it uses.")


def _place_of(wanted: set[int], trace: Trace) -> str | None:
    for rank, hit in enumerate(trace.shown, 1):
        if hit.id in wanted:
            return f"result {rank}"
        if copies := wanted.intersection(trace.choice.copies.get(hit.id, [])):
            is_listed = copies & set(trace.choice.copies_elsewhere(hit, trace.ranking.candidates)[:MOST_COPIES_LISTED])
            return f"in the also_in of result {rank}" if is_listed else f"folded into result {rank}, which has its text"
    return None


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
        budgets = dict.fromkeys(min(arguments.budget << doublings, MOST_TOKENS) for doublings in range(1, 9))
        yield from (setting(max_tokens=budget) for budget in budgets)
    if target["lost_at"] == "rerank":
        yield setting(rerank=False)
    if target["lost_at"] == "per_document":
        counts = dict.fromkeys([arguments.per_document + 1, max(arguments.limit, arguments.per_document + 1)])
        yield from (setting(per_document=count) for count in counts if count <= GREATEST_LIMIT)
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
        if len(query := f"{arguments.query} {added}") <= LONGEST_QUERY:
            yield f"“{added}” added, which the document uses", {"query": query}
    yield from (reaching(rank, **mode) for rank, mode in ranks if rank > MODEST_LIMIT)
    yield reaching(GREATEST_LIMIT)


def _telling_words(trace: Trace, passage: Row) -> list[str]:
    """The passage's words that the query lacks, by their weight in it."""
    keyword = trace.ranking.candidates.keyword
    asked = {weighed.clause.variants for weighed in keyword.clauses}
    own = keyword.for_query(" ".join(WORD.findall(passage["text"].lower())))
    return [w.clause.label for w in own.weightiest_first if w.query and w.clause.variants not in asked]
