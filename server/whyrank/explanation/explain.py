"""A search's own trace, put into numbers that add up and into plain sentences."""

from collections.abc import Sequence
from sqlite3 import Row

from whyrank.fusion.fuse import Contribution, Fused
from whyrank.replies import ExplainedHit, ExplainReply, Lender, QueryTerm, ScorePart, counted, rounded
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.hits import TEXT_WAS_CUT
from whyrank.retrieval.lookup import location_of
from whyrank.retrieval.search import Trace

MOST_TERMS_LISTED = 40
MOST_TERMS_IN_A_SENTENCE = 6
POOR_LEGIBILITY, FAINT_STANDOUT = 0.7, 3
METHODS = {
    "auto": "The score adds the share of the query that the passage covers and the standard deviations by which its "
    "meaning is closer than the mean, each by its weight, and what it borrows from better hits",
    "rrf": "The score adds weight / (k + rank) for each list",
    "convex": "The score adds each list's score, scaled from 0 to 1, by weight",
    "keyword": "The score is BM25",
    "vector": "The score is the cosine to the query",
}


def explain(trace: Trace) -> ExplainReply:
    results = explain_hits(trace, trace.shown)
    weighed = trace.ranking.candidates.keyword.weightiest_first[:MOST_TERMS_LISTED]
    terms = [
        QueryTerm(
            term=w.clause.label,
            kind=w.clause.kind,
            passages=w.passages,
            idf=rounded(w.idf),
            weight=rounded(w.clause.weight),
        )
        for w in (weighed if trace.ranking.keyword else [])
    ]
    fusion = _fusion(trace)
    return ExplainReply(
        summary=" ".join(_sentences(trace, str(fusion["method"]), results, terms)),
        fusion=fusion,
        query_terms=terms,
        results=results,
        match=trace.reply["match"],
        notes=[note for note in trace.reply["notes"] if note != TEXT_WAS_CUT],
    )


def explain_hits(trace: Trace, hits: Sequence[Fused]) -> list[ExplainedHit]:
    candidates, ids = trace.ranking.candidates, [hit.id for hit in hits]
    rows, terms = candidates.rows(ids), candidates.keyword.term_scores(ids)
    return [_explained(hit, rows[hit.id], terms[hit.id], candidates) for hit in hits]


def standing(hit: ExplainedHit) -> str:
    """Such as: its keyword rank 3 gives 2.1 and its vector rank 1 gives 4."""
    *others, last = [_in_words(part) for part in hit["parts"]] or ["it has no vector yet"]
    return f"{', '.join(others)} and {last}" if others else last


def quoted(words: Sequence[str]) -> str:
    return " or ".join(f"“{word}”" for word in words[:MOST_TERMS_IN_A_SENTENCE])


def _in_words(part: ScorePart) -> str:
    gives = f"gives {part['contribution']:.3g}"
    if part["name"] == "document":
        return f"a better passage of its document ({part['via']['location']}) {gives}"
    if part["name"] == "similar":
        return f"its likeness to {part['via']['document']} ({part['via']['location']}) {gives}"
    if part["name"] == "verbatim":
        return f"holding the query word for word {gives}"
    if part["name"] == "heading":
        return f"having the name as its heading {gives}"
    if part["name"].endswith("_pending"):
        return f"a stand-in for its pending vector {gives}"
    if part["raw"] is None:
        return f"the {part['name']} list does not have it"
    place = f"rank {part['rank']}" if part["rank"] else "score, too low for that list's candidates,"
    return f"its {part['name']} {place} {gives}"


def _explained(hit: Fused, row: Row, terms: dict[str, float], candidates: Candidates) -> ExplainedHit:
    best_terms = sorted(terms.items(), key=lambda term: -term[1])[:MOST_TERMS_LISTED]
    return ExplainedHit(
        id=row["public_id"],
        document=row["key"],
        source=row["source_name"],
        location=location_of(row),
        score=rounded(hit.score),
        terms={term: rounded(score) for term, score in best_terms},
        parts=[_part(part, candidates) for part in hit.parts],
    )


def _part(part: Contribution, candidates: Candidates) -> ScorePart:
    raw = None if part.raw is None else rounded(part.raw)
    shown = ScorePart(name=part.name, rank=part.rank, raw=raw, contribution=rounded(part.value))
    if part.via is not None:
        (row,) = candidates.rows([part.via]).values()
        shown["via"] = Lender(id=row["public_id"], document=row["key"], location=location_of(row))
    return shown


def _fusion(trace: Trace) -> dict[str, str | float]:
    ranking, arguments = trace.ranking, trace.ranking.arguments
    is_hybrid = arguments.mode == "hybrid"
    fusion: dict[str, str | float] = {"method": arguments.fusion if is_hybrid else arguments.mode}
    fusion |= {"candidates": ranking.depth} | ({"tuned": True} if trace.is_tuned else {})
    if trace.before_rerank is not None:
        fusion["reranked"] = sum("rerank" in hit.ranks for hit in trace.fused)
    if not is_hybrid:
        return fusion
    numbers = dict(zip(("keyword_weight", "vector_weight"), ranking.weights, strict=True))
    if arguments.fusion == "convex" or arguments.alpha is not None:
        numbers["alpha"] = 0.5 if arguments.alpha is None else arguments.alpha
    if arguments.fusion == "rrf":
        fusion["rrf_k"] = arguments.rrf_k
    if arguments.fusion == "auto":
        numbers["full_match_bm25"] = ranking.candidates.keyword.full_score
        numbers["keyword_trust"] = ranking.keyword_trust
    if ranking.vector and (trust := ranking.trust):
        numbers |= {"vector_trust": trust.weight, "legibility": trust.legibility, "standout": trust.standout}
        numbers |= {"unrelated_cosine": ranking.vector.scale.unrelated, "related_cosine": ranking.vector.scale.related}
        numbers |= dict(zip(("mean_closeness", "closeness_deviation"), ranking.vector.background, strict=True))
    return fusion | {name: rounded(number) for name, number in numbers.items()}


def _sentences(trace: Trace, method: str, results: list[ExplainedHit], terms: list[QueryTerm]) -> list[str]:
    sentences = []
    if results:
        first = results[0]
        matched = ", ".join(list(first["terms"])[:MOST_TERMS_IN_A_SENTENCE]) or "none of the query's words"
        sentences.append(
            f"{first['document']} ({first['location']}) is first with {first['score']:.4g}: {standing(first)}. "
            f"It matches {matched}."
        )
    else:
        sentences.append("Nothing was returned.")
    if unknown := [term["term"] for term in terms if not term["passages"] and term["kind"] != "phrase"]:
        sentences.append(f"No passage holds {quoted(unknown)}.")
    weights = zip(("keyword", "vector"), trace.ranking.balance, strict=True)
    sentences += [
        f"The {name} list has the weight 0, and brings no candidates." for name, weight in weights if not weight
    ]
    trust = trace.ranking.trust
    if trust and (trust.legibility < POOR_LEGIBILITY or trust.standout < FAINT_STANDOUT):
        cause = (
            "the model reads this query poorly" if trust.legibility < POOR_LEGIBILITY else "no passage stands out in it"
        )
        sentences.append(f"The vector list has {trust.weight:.0%} of its full weight, since {cause}.")
    sentences += [f"Searched {counted(len(trace.ranking.candidates.allowed.rows), 'passage')}.", f"{METHODS[method]}."]
    if trace.before_rerank is not None:
        sentences.append("The reranker adds to the score of the best candidates.")
    return sentences + (["This follows what `whyrank tune` stored."] if trace.is_tuned else [])
