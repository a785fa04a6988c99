"""An explanation with both lists beside the hits, and the text to show for each passage in them."""

from itertools import pairwise
from sqlite3 import Row

from whyrank.replies import CompareReply, ExplainReply, ListEntry, ShownPassage, rounded
from whyrank.retrieval.excerpts import CUT, shortened, stems_to_show
from whyrank.retrieval.lookup import location_of, url_of
from whyrank.retrieval.search import Trace
from whyrank.text import single_line

EXCERPT_BYTES = 320
LONGEST_LEAD = 60
"""Characters before the first match, so that a narrow column still shows it."""


def listed_documents(trace: Trace) -> list[int]:
    return trace.ranking.candidates.documents([id_ for own in _lists(trace).values() for id_ in own])


def with_lists(explained: ExplainReply, trace: Trace) -> CompareReply:
    candidates, lists = trace.ranking.candidates, _lists(trace)
    rows = candidates.rows([*(hit.id for hit in trace.shown), *(id_ for own in lists.values() for id_ in own)])
    stems = stems_to_show(candidates.keyword)

    def shown(row: Row) -> ShownPassage:
        text = shortened(single_line(_without_heading(row["text"], row["title"])), EXCERPT_BYTES, stems)
        return ShownPassage(
            document=row["key"],
            source=row["source_name"],
            full_source=row["full_source"],
            title=row["title"],
            url=url_of(row),
            location=location_of(row),
            text=_cut_at(text, candidates.keyword.highlights(text)),
        )

    return CompareReply(
        **explained,
        lists={
            name: [
                ListEntry(
                    id=rows[id_]["public_id"],
                    rank=rank,
                    score=rounded(score),
                    passed_over=trace.choice.passed_over.get(id_),
                )
                for id_, (rank, score) in own.items()
            ]
            for name, own in lists.items()
        },
        passages={row["public_id"]: shown(row) for row in rows.values()},
    )


def _lists(trace: Trace) -> dict[str, dict[int, tuple[int, float]]]:
    """Each list's ranks and scores down to the limit, and those of the hits that it has further down."""
    ranking, hits = trace.ranking, {hit.id for hit in trace.shown}
    return {
        name: {
            id_: (rank, score)
            for rank, (id_, score) in enumerate(top.items(), 1)
            if rank <= ranking.arguments.limit or id_ in hits
        }
        for name, top in (("keyword", ranking.keyword_top), ("vector", ranking.vector_top))
    }


def _without_heading(text: str, title: str) -> str:
    """The title shows it already."""
    first, _, rest = text.strip().partition("\n")
    return rest if rest.strip() and first.strip("# \r") == title.rpartition(" > ")[2] else text


def _cut_at(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """Plain and matching pieces by turns. Offsets would not do, since languages count them differently."""
    cuts = [0]
    for start, end in spans:
        if len(cuts) > 1 and start <= cuts[-1]:
            cuts[-1] = max(cuts[-1], end)
        else:
            cuts += [start, end]
    lead, *rest = [text[start:end] for start, end in pairwise([*cuts, len(text)])]
    if rest and len(lead) > LONGEST_LEAD:
        lead = CUT + lead[-LONGEST_LEAD:].split(" ", 1)[-1]
    return [lead, *rest]
