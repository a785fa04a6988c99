"""`whyrank eval` from top to bottom."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from whyrank.arguments import EvalArguments
from whyrank.errors import InvalidInputError
from whyrank.evaluation.bench import Bench, Judged
from whyrank.evaluation.compare import SYSTEMS, alpha_curve, measure
from whyrank.evaluation.report import write_report
from whyrank.evaluation.trec import write_runs
from whyrank.evaluation_replies import EvalReply
from whyrank.indexing.models import Models
from whyrank.indexing.reindex import reindex
from whyrank.indexing.resplitting import copy_documents
from whyrank.indexing.writer import passage_tokens
from whyrank.paths import resolve_path
from whyrank.records import Progress
from whyrank.retrieval.search import Searcher
from whyrank.stores.index import Index


def check_outputs(arguments: EvalArguments) -> None:
    """So that a slip of the hand costs neither the long work nor a file."""
    if arguments.html and (
        resolve_path(arguments.html).is_dir() or not arguments.html.lower().endswith((".html", ".htm"))
    ):
        raise InvalidInputError(f"The report needs a file name that ends in .html, not {arguments.html!r}.")
    for folder in (
        arguments.runs and resolve_path(arguments.runs),
        arguments.html and resolve_path(arguments.html).parent,
    ):
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InvalidInputError(f"Cannot write into {folder}: {error.strerror}.") from error


def evaluate(index: Index, bench: Bench, judged: Judged, arguments: EvalArguments, progress: Progress) -> EvalReply:
    problem = bench.reranker_problem(progress) if arguments.rerank else None
    is_wanted = {"rerank": arguments.rerank and not problem, "tuned": bench.space.tuning is not None}
    names = [name for name in SYSTEMS if is_wanted.get(name, True)]
    measured, size = measure(bench, judged, names, arguments.k, progress), passage_tokens(index)
    reply = EvalReply(
        **measured.comparison(size, bench.passages),
        model=bench.space.model or "",
        reranker=bench.searcher.reranking.name_for(bench.space) if "rerank" in names else None,
        queries=len(judged.queries),
        alpha_curve=alpha_curve(bench, judged, progress),
        per_query=measured.per_query(),
        other_sizes=[],
        unmatched=judged.unmatched,
        notes=[*judged.notes, *filter(None, [problem])],
    )
    deadline = bench.searcher.reranking.deadline
    if late := sum(seconds > deadline for seconds in measured.seconds.get("rerank", [])):
        reply["notes"].append(
            f"Reranking took over the deadline of {deadline:g} s on {late:,} of the queries. It is scored in full "
            "here, but a search would return the fused order."
        )
    if arguments.runs:
        write_runs(resolve_path(arguments.runs), judged, measured.runs)
    for tokens in sorted(set(arguments.passage_tokens) - {size}):
        with _split_anew(index, bench, tokens, progress) as scratch:
            again = measure(scratch, judged, [name for name in names if name != "tuned"], arguments.k, progress)
            reply["other_sizes"].append(again.comparison(tokens, scratch.passages))
    if arguments.html:
        write_report(resolve_path(arguments.html), reply)
    return reply


@contextmanager
def _split_anew(index: Index, bench: Bench, tokens: int, progress: Progress) -> Iterator[Bench]:
    """The documents in view, in a scratch index that is deleted afterwards."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="whyrank-", ignore_cleanup_errors=True))
        scratch = stack.enter_context(closing(Index(Path(folder))))
        models = stack.enter_context(closing(Models(scratch, None, bench.searcher.models.config)))
        copy_documents(index, bench.view, scratch, tokens, progress)
        reindex(scratch, models, bench.space.model, None, progress)
        yield Bench(Searcher(scratch, models, bench.searcher.reranking), bench.view, bench.depth)
