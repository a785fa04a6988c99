"""nDCG@10 while only a share of the passages have their vectors, as during a first sync."""

import numpy as np

from common import command_line, header, opened, row
from whyrank.evaluation.compare import measure
from whyrank.evaluation.metrics import NDCG
from whyrank.records import no_progress
from whyrank.retrieval import snapshot

SHARES = (0.01, 0.05, 0.2, 0.5, 0.9, 1)


def score(folder, arguments, share, system):
    def waiting_slots(db, space):
        slots = np.array([slot for (slot,) in db.execute("SELECT slot FROM passages ORDER BY id")])
        return slots[round(share * len(slots)) :]

    snapshot.waiting_slots = waiting_slots
    with opened(folder, arguments.model, arguments.sample) as (_, bench, judged):
        return float(measure(bench, judged, [system], 10, no_progress).scores[system][NDCG].mean())


def main():
    arguments = command_line(__doc__).parse_args()
    header("Collection", "keyword", *(f"auto, {share:.0%}" for share in SHARES))
    table = []
    for folder in arguments.collections:
        table.append([score(folder, arguments, 1, "keyword"), *(score(folder, arguments, n, "auto") for n in SHARES)])
        row(folder.name, *table[-1])
    row("Mean", *np.mean(table, axis=0))


if __name__ == "__main__":
    main()
