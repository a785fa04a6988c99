"""Which of the fused passages become hits: no text twice, and no document more often than allowed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from whyrank.fusion.fuse import Fused
from whyrank.retrieval.candidates import Candidates
from whyrank.text import single_line

SELF_CONTAINED_BYTES = 120
"""A shorter text, such as "30 days", takes its meaning from its headings, and is a copy only if they agree too."""
MOST_COPIES_LISTED = 5
READ_AHEAD = 8


@dataclass
class Choice:
    hits: list[Fused] = field(default_factory=list)
    copies: dict[int, list[int]] = field(default_factory=dict)
    """For a hit's passage, the passages with the same text that were folded into it."""
    passed_over: dict[int, Literal["duplicate", "per_document"]] = field(default_factory=dict)

    def copies_elsewhere(self, hit: Fused, candidates: Candidates) -> list[int]:
        """One passage for each other document that holds the hit's text, best first."""
        copies = self.copies.get(hit.id)
        if not copies:
            return []
        own, *documents = candidates.documents([hit.id, *copies])
        elsewhere: dict[int, int] = {}
        for document, copy in zip(documents, copies, strict=True):
            elsewhere.setdefault(document, copy)
        return [copy for document, copy in elsewhere.items() if document != own]


class _Shown(NamedTuple):
    id: int
    document: int


def choose(fused: Sequence[Fused], candidates: Candidates, limit: int, per_document: int) -> Choice:
    ids, passages = [hit.id for hit in fused], candidates.snapshot.passages
    slots = passages.slots[passages.rows_of(ids)].tolist()  # Shared exactly by passages of the same text and trail.
    choice = Choice()
    shown: dict[int | str, _Shown] = {}
    taken_from: Counter[int] = Counter()
    read_until, last_new = 0, -1
    for at, (hit, document, slot) in enumerate(zip(fused, candidates.documents(ids), slots, strict=True)):
        is_open = len(choice.hits) < limit and taken_from[document] < per_document
        text: int | str = slot
        # A copy that is far down can fill no place, so its text is not read just to list it.
        if slot not in shown and (is_open or at - last_new <= READ_AHEAD):
            if at >= read_until:
                read_until = at + limit - len(choice.hits) + READ_AHEAD
                rows = candidates.rows(ids[at:read_until])
            text = _wording(rows[hit.id]["text"]) or slot
        if original := shown.get(slot, shown.get(text)):
            choice.copies.setdefault(original.id, []).append(hit.id)
            choice.passed_over[hit.id], last_new = "duplicate", at
            taken_from[document] += document != original.document  # Else a file's copy would bring further passages.
        elif is_open:
            taken_from[document] += 1
            shown[slot] = shown[text] = _Shown(hit.id, document)
            choice.hits.append(hit)
            last_new = at
        elif len(choice.hits) < limit:
            choice.passed_over[hit.id] = "per_document"
    return choice


def _wording(text: str) -> str | None:
    words = single_line(text)
    return words if len(words.encode()) >= SELF_CONTAINED_BYTES else None
