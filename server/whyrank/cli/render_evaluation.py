"""The replies of eval and tune as text for people."""

from collections.abc import Iterator, Sequence

from whyrank.cli.render import BOLD, note_lines, one_line, styled
from whyrank.evaluation_replies import Comparison, EvalReply, SystemScores, TuneReply

QUERIES_SHOWN = 3
LONGEST_QUERY_SHOWN = 80


def eval_lines(reply: EvalReply) -> Iterator[str]:
    yield one_line(f"Queries: {reply['queries']:,}. Model: {reply['model']}.")
    for comparison in (reply, *reply["other_sizes"]):
        yield from _comparison_lines(comparison)
    for title, sign in (("gains", 1), ("loses", -1)):
        if queries := [query for query in reply["per_query"] if sign * query["gain"] > 0][:QUERIES_SHOWN]:
            yield f"\nWhere auto {title} most against {reply['baseline']} search:"
        for query in queries:
            cut = "…" if len(query["query"]) > LONGEST_QUERY_SHOWN else ""
            yield f"  {query['gain']:+.3f}  {one_line(query['query'][:LONGEST_QUERY_SHOWN])}{cut}"
    yield from note_lines(reply["notes"])


def tune_lines(reply: TuneReply) -> Iterator[str]:
    yield reply["summary"]
    if "ndcg" in reply:
        scores = ", ".join(f"{name.replace('held_out', 'tuned')} {score:.3f}" for name, score in reply["ndcg"].items())
        yield f"Queries: {reply['queries']:,}. nDCG@10: {scores} (held out)."
    yield from note_lines(reply["notes"])


def _comparison_lines(comparison: Comparison) -> Iterator[str]:
    yield f"\nPassages: {comparison['passages']:,} of up to {comparison['passage_tokens']} tokens."
    main, *others = comparison["systems"][0]["metrics"]

    def cells(system: SystemScores) -> list[str]:
        gain = system["gains"][main]
        change = [f"{gain['mean']:+.3f}", f"{gain['low']:+.3f} to {gain['high']:+.3f}"]
        change += [f"{system['wins']}/{system['losses']}"]
        return [
            system["name"],
            *(f"{score:.3f}" for score in system["metrics"].values()),
            f"{system['p50_ms']:.1f}",
            *(change if system["name"] != comparison["baseline"] else ["", "", ""]),
        ]

    header = ["", main, *others, "p50 ms", f"vs {comparison['baseline']}", "95% interval", "won/lost"]
    yield from _table([header, *map(cells, comparison["systems"])])
    yield styled(comparison["summary"], BOLD)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)]).rstrip()
