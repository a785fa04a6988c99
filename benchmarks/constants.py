"""Choose the constants of `auto` on all collections but one, and score them on that one."""

from dataclasses import astuple, replace
from itertools import product

import numpy as np

from common import command_line, header, opened, row
from whyrank.evaluation.compare import ndcg_by_setting
from whyrank.evaluation.metrics import NDCG, Scorer
from whyrank.fusion.calibration import BUILT_IN
from whyrank.records import no_progress

OFF = 1e-9
GRID = {
    "full_match_worth": (7.0, 10.0, 14.0),
    "chance_words": (0.0, 2.0, 4.0),
    "verbatim_worth": (0.0, 2.0, 4.0, 6.0),
}
CANDIDATES = [replace(BUILT_IN, **dict(zip(GRID, values, strict=True))) for values in product(*GRID.values())]
ONE_AT_A_TIME = {
    "clear_standout": (OFF, 10.0),
    "fluent_token_bytes": (OFF,),
    "similar_share": (0.0, 0.4, 1.0),
    "document_share": (0.0,),
}
CANDIDATES += [replace(BUILT_IN, **{name: value}) for name, values in ONE_AT_A_TIME.items() for value in values]


def ndcg_by_candidate(folder, model, sample):
    """And last, that of the better single list."""
    with opened(folder, model, sample) as (_, bench, judged):
        ranked = {id_: bench.ranked(query, [{}], CANDIDATES) for id_, query in judged.queries.items()}
        single = ndcg_by_setting(bench, judged, [{"mode": "keyword"}, {"mode": "vector"}], no_progress)
    scorer = Scorer(judged.qrels)
    runs = ({id_: ranked[id_][at] for id_ in ranked} for at in range(len(CANDIDATES)))
    return [*(scorer.scores(run)[NDCG].mean() for run in runs), single.mean(axis=1).max()]


def best_of(scores):
    """The highest mean, less the worst shortfall against a single list. The axes are model, collection, candidate."""
    gains = scores[..., :-1] - scores[..., -1:]
    return (gains.mean(axis=(0, 1)) + np.minimum(gains.min(axis=(0, 1)), 0)).argmax()


def main():
    parser = command_line(__doc__)
    parser.add_argument("--also-model", action="append", default=[], help="choose for the mean over these too")
    parser.add_argument("--family", action="append", default=[], help="leave out together all whose names start so")
    arguments = parser.parse_args()
    models, folders = [arguments.model, *arguments.also_model], arguments.collections
    scores = np.array([[ndcg_by_candidate(folder, model, arguments.sample) for folder in folders] for model in models])
    families = np.array([next(filter(f.name.startswith, arguments.family), f.name) for f in folders])
    header("Left out", "Chosen on the others", "Its score", "The built-in constants' score", "The better list's")
    table = []
    for at, folder in enumerate(folders):
        chosen = best_of(scores[:, families != families[at]])
        table.append(scores[0, at, [chosen, CANDIDATES.index(BUILT_IN), -1]])
        row(folder.name, ", ".join(f"{value:.3g}" for value in astuple(CANDIDATES[chosen])), *table[-1])
    row("Mean", "", *(f"{mean:.4f}" for mean in np.mean(table, axis=0)))
    means = scores.mean(axis=1)
    print("Best on all:", CANDIDATES[best_of(scores)])
    for name, values in (GRID | ONE_AT_A_TIME).items():
        for value in values:
            changed = CANDIDATES.index(replace(BUILT_IN, **{name: value}))
            print(f"{name} = {value:g}:", *(f"{mean:.4f}" for mean in means[:, changed]))


if __name__ == "__main__":
    main()
