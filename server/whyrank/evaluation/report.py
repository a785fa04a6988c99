"""The HTML report: one file, with no script, that loads nothing."""

import math
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from whyrank.evaluation.metrics import NDCG
from whyrank.evaluation_replies import EvalReply

MOST_QUERIES_LISTED = 2000
GRID_LINES = 5


def write_report(file: Path, reply: EvalReply) -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    curves = {method: scores for method, scores in reply["alpha_curve"].items() if method != "alpha"}
    ticks, height_of = _axis([score for scores in curves.values() for score in scores])
    listed = sorted(reply["per_query"][:MOST_QUERIES_LISTED], key=lambda query: -query["gain"])
    page = template.render(reply=reply, ndcg=NDCG, curves=curves, ticks=ticks, height_of=height_of, listed=listed)
    file.write_text(page, "utf-8")


def _axis(scores: list[float]) -> tuple[list[float], Callable[[float], float]]:
    """Round values that span the scores, and where a score lies between the first and the last, from 0 to 1."""
    step = next(step for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if step * GRID_LINES >= max(scores) - min(scores))
    last = math.ceil(round(max(scores) / step, 6))
    first = min(math.floor(round(min(scores) / step, 6)), last - 1)
    return [step * number for number in range(first, last + 1)], lambda score: (score / step - first) / (last - first)
