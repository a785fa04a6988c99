"""Which of the fused passages become hits: no text twice, and no document more often than allowed."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from whyrank.fusion.fuse import Fused, Fusion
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


def choose(fused: Fusion, candidates: Candidates, limit: int, per_document: int) -> Choice:
    passages = candidates.snapshot.passages
    ids, at_rows = fused.ids.tolist(), passages.rows_of(fused.ids)
    slots = passages.slots[at_rows].tolist()  # Shared exactly by passages of the same text and trail.
    choice = Choice()
    shown: dict[int | _Wording, _Shown] = {}
    taken_from: dict[int, int] = {}
    read_until, last_new, room = 0, -1, limit
    for at, (id_, document, slot) in enumerate(zip(ids, passages.documents[at_rows].tolist(), slots, strict=True)):
        is_near = at - last_new <= READ_AHEAD
        if not room and not is_near and slot not in shown:
            continue
        taken = taken_from.get(document, 0)
        is_open = room and taken < per_document
        text: int | _Wording = slot
        # A copy that is far down can fill no place, so its text is not read just to list it.
        if slot not in shown and (is_open or is_near):
            if at >= read_until:
                read_until = at + room + READ_AHEAD
                rows = candidates.rows(ids[at:read_until])
            text = _Wording(rows[id_]["text"])
        if original := shown.get(slot) or shown.get(text):
            choice.copies.setdefault(original.id, []).append(id_)
            choice.passed_over[id_], last_new = "duplicate", at
            taken_from[document] = taken + (document != original.document)  # Or a copy would bring further passages.
        elif is_open:
            taken_from[document] = taken + 1
            shown[slot] = shown[text] = _Shown(id_, document)
            choice.hits.append(fused[at])
            last_new, room = at, room - 1
        elif room:
            choice.passed_over[id_] = "per_document"
    return choice


class _Wording:
    """Equal for texts that differ only in white space. Most are told apart by their last words alone."""

    def __init__(self, text: str) -> None:
        self._text, self._hash = text, hash(tuple(text.rsplit(None, 4)[-3:]))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        words = single_line(self._text)
        is_same = isinstance(other, _Wording) and words == single_line(other._text)
        return is_same and len(words.encode()) >= SELF_CONTAINED_BYTES
