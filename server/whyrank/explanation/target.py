"""Where a document that the caller expected was lost."""

from collections.abc import Callable
from sqlite3 import Row
from typing import cast

from whyrank.arguments import ExplainArguments, SearchArguments
from whyrank.explanation.absence import absent_target
from whyrank.explanation.explain import MOST_TERMS_LISTED, explain_hits, quoted, standing
from whyrank.explanation.remedy import find_remedy
from whyrank.fusion.fuse import Fused
from whyrank.replies import LostAt, Remedy, Target
from whyrank.retrieval.choice import choose
from whyrank.retrieval.lookup import find_place
from whyrank.retrieval.search import Trace

STAGES: dict[LostAt, str] = {
    "candidates": "is not among the candidates",
    "fusion": "is below the limit",
    "rerank": "was among the results until the reranker moved it down",
    "duplicate": "was folded into a hit with the same text",
    "per_document": "lost its place to better passages of its own document",
    "budget": "did not fit into max_tokens",
}


def target_document(arguments: ExplainArguments, trace: Trace) -> list[int]:
    """Empty if there is none."""
    own = trace.ranking.candidates
    found = find_place(own.db, own.view, arguments.target, arguments.source) if arguments.target else None
    return [found[0]["id"]] if found else []


def explain_target(
    arguments: ExplainArguments, trace: Trace, search: Callable[[SearchArguments], Trace]
) -> tuple[Target, str]:
    """The target's fate, and the same in a few sentences."""
    candidates = trace.ranking.candidates
    db, view = candidates.db, candidates.view
    name = arguments.target or ""
    found = find_place(db, view, name, arguments.source)
    if found is None:
        absent = absent_target(db, view, name, arguments.source)
        return absent, absent["remedy"]["text"]
    document, passage = found
    own = db.execute("SELECT id FROM passages WHERE document = ?", (document["id"],))
    ids = [passage["id"]] if passage else [id_ for (id_,) in own]
    wanted = set(ids)
    if document["id"] in candidates.latest.gone:
        text = f"{document['key']} is gone from {document['source_name']}. The next sync removes it."
        return Target(document=document["key"], lost_at="not_indexed", remedy=Remedy(text=text)), text
    if (
        document["source"] not in view.indexed.sources
        and not candidates.snapshot.passages.among(ids, candidates.allowed).any()
    ):
        return _not_live(document, trace)

    candidate = next((hit for hit in trace.fused if hit.id in wanted), None)
    best = next((hit for hit in trace.choice.hits if hit.id in wanted), candidate)
    best = best or next(hit for hit in trace.ranking.fused(also=ids) if hit.id in wanted)
    (explained,) = explain_hits(trace, [best])
    words = dict.fromkeys(w.clause.label for w in candidates.keyword.weightiest_first if w.clause.kind == "word")
    held = candidates.keyword.term_scores([best.id])[best.id]
    missing = [word for word in words if word not in held]
    target = cast(Target, {**explained, "missing_terms": missing[:MOST_TERMS_LISTED]})
    place = f"{explained['document']} ({explained['location']})"
    if best in trace.shown:
        target["rank"] = trace.shown.index(best) + 1
        return target, f"The target, {place}, is result {target['rank']}."

    if not candidates.snapshot.passages.among(ids, candidates.allowed).any():
        target["lost_at"], sentence = "filter", f"The target, {place}, is shut out by `where` or `sources`."
    else:
        target["lost_at"] = "candidates"
        if candidate:
            unlimited = choose(trace.fused, candidates, len(trace.fused), arguments.per_document)
            original = next((hit for hit in unlimited.hits if best.id in unlimited.copies.get(hit.id, [])), best)
            target["rank"] = (unlimited.hits if original in unlimited.hits else trace.fused).index(original) + 1
            target["lost_at"] = _stage(trace, original, wanted)
        rank = f", at rank {target['rank']}" if candidate else ""
        sentence = f"The target, {place}{rank}, {STAGES[target['lost_at']]}: {standing(explained)}."
        if missing and target["lost_at"] in ("candidates", "fusion", "rerank"):
            sentence += f" It does not hold {quoted(missing)}."
    if target["lost_at"] == "duplicate":
        target["remedy"] = Remedy(text=f"Its text is in the results already, as result {target['rank']}.")
    else:
        target["remedy"] = find_remedy(arguments, target, trace, candidates.rows([best.id])[best.id], wanted, search)
    return target, f"{sentence} {target['remedy']['text']}"


def _stage(trace: Trace, best: Fused, wanted: set[int]) -> LostAt:
    """`best` is the target's best candidate, or the one that this is a copy of."""
    if best in trace.choice.hits:
        return "duplicate" if best in trace.shown else "budget"
    arguments = trace.ranking.arguments
    if trace.before_rerank:
        before = choose(trace.before_rerank, trace.ranking.candidates, arguments.limit, arguments.per_document)
        if any(hit.id in wanted or hit.id == best.id for hit in before.hits):
            return "rerank"
    return trace.choice.passed_over.get(best.id, "fusion")


def _not_live(document: Row, trace: Trace) -> tuple[Target, str]:
    """It is known only from an earlier answer of a source that is asked live."""
    name = document["source_name"]
    text = f"The target is from {name}, a live source that was not asked or did not answer. Name it in `sources`."
    if f"live:{name}" in trace.ranking.candidates.live_ranks:
        text = f"The live search of {name} did not return the target, or a filter or an indexed copy took its place."
    return Target(document=document["key"], source=name, lost_at="candidates", remedy=Remedy(text=text)), text
