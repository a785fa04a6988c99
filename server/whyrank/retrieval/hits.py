"""The chosen passages as a reply that keeps within its budget."""

from functools import lru_cache
from sqlite3 import Row

from whyrank.analysis.names import own_name
from whyrank.chunking.places import location, place_within
from whyrank.durations import SECONDS_A_DAY
from whyrank.filters import format_instant
from whyrank.fusion.fuse import Fused
from whyrank.replies import BYTES_A_TOKEN, Copy, Hit, Match, SearchReply, counted, rounded, size_of
from whyrank.retrieval.candidates import Candidates
from whyrank.retrieval.choice import MOST_COPIES_LISTED, Choice
from whyrank.retrieval.excerpts import excerpt, start_of_definition, stems_to_show
from whyrank.retrieval.lookup import location_of, url_of

LEAST_TEXT_BYTES = 48
LONGEST_TITLE_BYTES = 300
"""In a reply that is over its budget. Six long headings would take all of the usual one."""
SPARE_BYTES = 8
"""For each hit, since its location is known only after its text is cut."""
TEXT_WAS_CUT = "Text marked … was cut to fit max_tokens; fetch a hit's id for all of it."


def build_reply(candidates: Candidates, choice: Choice, max_tokens: int, match: Match, notes: list[str]) -> SearchReply:
    rows = candidates.rows([hit.id for hit in choice.hits])
    hits = [_hit(fused, rows[fused.id]) for fused in choice.hits]
    for hit, fused in zip(hits, choice.hits, strict=True):
        if copies := choice.copies_elsewhere(fused, candidates):
            listed = candidates.rows(copies[:MOST_COPIES_LISTED]).values()
            hit["also_in"] = [Copy(document=copy["key"], source=copy["source_name"]) for copy in listed]
        if len(copies) > MOST_COPIES_LISTED:
            hit["more_copies"] = len(copies) - MOST_COPIES_LISTED
    reply = SearchReply(results=hits, match=match, notes=notes)
    budget = max_tokens * BYTES_A_TOKEN
    sizes = [size_of(hit["text"]) for hit in hits]
    frames = [size_of({**hit, "text": 0}) for hit in hits]
    if size_of({**reply, "results": []}) + sum(sizes) + sum(frames) <= budget:
        return reply
    stems = stems_to_show(candidates.keyword)
    long_titles = [at for at, hit in enumerate(hits) if size_of(hit["title"]) > LONGEST_TITLE_BYTES]
    for at in long_titles:
        hits[at]["title"] = excerpt(hits[at]["title"], LONGEST_TITLE_BYTES, stems)[2]
        frames[at] = size_of({**hits[at], "text": 0})

    def room_for_text(count: int) -> int:
        left_out = len(hits) - count
        dropped = [f"Left out {counted(left_out, 'more hit')} to fit max_tokens; raise it."] if left_out else []
        reply["notes"] = [*notes, TEXT_WAS_CUT, *dropped]
        return budget - size_of({**reply, "results": []}) - sum(frames[:count]) - SPARE_BYTES * count

    count = len(hits)
    while (room := room_for_text(count)) < sum(min(size, LEAST_TEXT_BYTES) for size in sizes[:count]) and count:
        count -= 1
    del hits[count:]
    share, headed = _fair_share(sizes[:count], room), _headed_by_the_query(candidates)
    for hit, size, fused in zip(hits, sizes, choice.hits, strict=False):
        if size > share:
            row, whole = rows[fused.id], hit["text"]
            is_definition = row["format"] == "code" and " > " in row["title"] and fused.id in headed
            defined_at = start_of_definition(whole, own_name(candidates.arguments.query)) if is_definition else None
            start, end, hit["text"] = excerpt(whole, share, stems, defined_at)
            first, last = (place_within(whole, row["first_line"], at, row["format"]) for at in (start, end))
            hit["location"] = location(first, last, row["format"])
    if all(size <= share for size in sizes[:count]) and all(at >= count for at in long_titles):
        reply["notes"].remove(TEXT_WAS_CUT)
    return reply


def _headed_by_the_query(candidates: Candidates) -> list[int]:
    holders = candidates.keyword.singled_out.get("heading") if own_name(candidates.arguments.query) else None
    return holders.passages if holders else []


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest cap at which all the texts fit. What short ones leave goes to the long ones."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


@lru_cache(maxsize=4096)
def _day(number: float) -> str:
    return format_instant(number * SECONDS_A_DAY)[:10]


def _hit(fused: Fused, row: Row) -> Hit:
    text = row["text"].rstrip()
    hit = Hit(
        id=row["public_id"],
        document=row["key"],
        source=row["source_name"],
        title=row["title"],
        url=url_of(row),
        location=location_of(row),
        text=text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :],  # Keeps the first line's indent.
        score=rounded(fused.score),
        ranks=fused.ranks,
        modified=_day(row["modified"] // SECONDS_A_DAY),
    )
    if row["writer"]:
        hit["writer"] = row["writer"]
    return hit
