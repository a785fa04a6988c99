"""A search's own trace, put into numbers that add up and into plain sentences."""

from collections.abc import Sequence
from sqlite3 import Row

from whyrank.fusion import Fused
from whyrank.replies import ExplainedHit, ExplainReply, QueryTerm, ScorePart, counted, rounded
from whyrank.retrieval.hits import TEXT_WAS_CUT
from whyrank.retrieval.lookup import location, passage_rows
from whyrank.retrieval.ranking import FULL_KEYWORD_MATCH
from whyrank.retrieval.search import Trace
from whyrank.stores.catalog import Db

MOST_TERMS_LISTED = 40
MOST_TERMS_IN_A_SENTENCE = 6
METHODS = {
    "auto": f"The score is {FULL_KEYWORD_MATCH:g} times the share of the query that the passage covers, plus the "
    "standard deviations by which its cosine lies above the mean",
    "rrf": "The score adds weight / (k + rank) for each list",
    "convex": "The score adds each list's score, scaled from 0 to 1, by weight",
    "keyword": "The score is BM25",
    "vector": "The score is the cosine to the query",
}


def explain(db: Db, trace: Trace) -> ExplainReply:
    results = explain_hits(db, trace, trace.choice.hits[: len(trace.reply["results"])])
    weighed = sorted(trace.keyword.clauses, key=lambda weighed: -weighed.importance)[:MOST_TERMS_LISTED]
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


def explain_hits(db: Db, trace: Trace, hits: Sequence[Fused]) -> list[ExplainedHit]:
    ids = [hit.id for hit in hits]
    rows, terms = passage_rows(db, ids), trace.keyword.term_scores(ids)
    return [_explained(hit, rows[hit.id], terms[hit.id]) for hit in hits]


def standing(hit: ExplainedHit) -> str:
    """Such as: its keyword rank 3 gives 2.1 and its vector rank 1 gives 4."""
    phrases = []
    for part in hit["parts"]:
        if part["name"].endswith("_pending"):
            phrases.append(f"a stand-in for its pending vector gives {part['contribution']:.3g}")
        elif part["raw"] is None:
            phrases.append(f"the {part['name']} list does not have it")
        else:
            place = f"rank {part['rank']}" if part["rank"] else "score, too low for that list's candidates,"
            phrases.append(f"its {part['name']} {place} gives {part['contribution']:.3g}")
    return " and ".join(phrases)


def _explained(hit: Fused, row: Row, terms: dict[str, float]) -> ExplainedHit:
    best_terms = sorted(terms.items(), key=lambda term: -term[1])[:MOST_TERMS_LISTED]
    return ExplainedHit(
        id=row["public_id"],
        document=row["key"],
        source=row["source_name"],
        location=location(row["first_line"], row["last_line"]),
        score=rounded(hit.score),
        terms={term: rounded(score) for term, score in best_terms},
        parts=[
            ScorePart(name=name, rank=rank, raw=None if raw is None else rounded(raw), contribution=rounded(value))
            for name, rank, raw, value in hit.parts
        ],
    )


def _fusion(trace: Trace) -> dict[str, str | float]:
    ranking, arguments = trace.ranking, trace.ranking.arguments
    if arguments.mode != "hybrid":
        return {"method": arguments.mode, "candidates": trace.depth}
    keyword_weight, vector_weight = map(rounded, ranking.weights)
    fusion: dict[str, str | float] = {
        "method": arguments.fusion,
        "candidates": trace.depth,
        "keyword_weight": keyword_weight,
        "vector_weight": vector_weight,
    }
    if arguments.fusion == "rrf":
        fusion["rrf_k"] = arguments.rrf_k
    if arguments.fusion == "convex" or arguments.alpha is not None:
        fusion["alpha"] = 0.5 if arguments.alpha is None else arguments.alpha
    if arguments.fusion == "auto":
        fusion |= {"full_match_worth": FULL_KEYWORD_MATCH, "full_match_bm25": rounded(trace.keyword.full_score)}
        if ranking.vector:
            fusion |= {"mean_cosine": rounded(ranking.vector.mean), "cosine_deviation": rounded(ranking.vector.spread)}
    return fusion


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
        sentences.append(f"No passage holds {' or '.join(f'“{term}”' for term in unknown[:MOST_TERMS_IN_A_SENTENCE])}.")
    return [*sentences, f"Searched {counted(len(trace.allowed.rows), 'passage')}.", f"{METHODS[method]}."]
