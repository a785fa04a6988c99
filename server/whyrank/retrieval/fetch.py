"""A passage with its surroundings, or a document, a page at a time."""

import json
from bisect import bisect_left
from sqlite3 import Row

from whyrank.access import View
from whyrank.arguments import FetchArguments
from whyrank.chunking.places import location, place_after, place_within
from whyrank.errors import InvalidInputError
from whyrank.records import Metadata
from whyrank.replies import BYTES_A_TOKEN, FetchReply, size_of
from whyrank.retrieval.excerpts import shortened
from whyrank.retrieval.lookup import passage_at, require_place, url_of
from whyrank.stores.catalog import Db

LEAST_PAGE_BYTES = 100
SPARE_BYTES = 40
"""For the location and the offsets, which are known last."""


def fetch(db: Db, view: View, arguments: FetchArguments, notes: list[str]) -> FetchReply:
    document, passage = require_place(db, view, arguments.id, arguments.source)
    budget = arguments.max_tokens * BYTES_A_TOKEN
    reply = FetchReply(
        id=arguments.id,
        document=document["key"],
        source=document["source_name"],
        title=shortened((passage or document)["title"], budget // 4, {}),
        url=url_of(document),
        location="",
        text="",
        metadata=json.loads(document["metadata"]),
        offset=0,
        next_offset=None,
    )
    if document["writer"]:
        reply["writer"] = document["writer"]
    if notes := notes + _gaps(document, reply["metadata"]):
        reply["notes"] = notes
    if size_of(reply["metadata"]) > budget // 2:
        reply["metadata"], reply["notes"] = {}, [*notes, "The metadata was left out to fit max_tokens; raise it."]
    room = max(LEAST_PAGE_BYTES, budget - size_of(reply) - SPARE_BYTES)
    offset = arguments.offset or 0
    if arguments.at and arguments.offset is None:
        offset = _offset_of(db, document, arguments.at)
    elif passage and arguments.offset is None:
        offset = _start_of_surroundings(db, document, passage, room)
    text, first = _read(db, document, offset, room + 1)
    if offset and not text:
        raise InvalidInputError(f"The offset {offset} lies past the document's end. Use the last page's next_offset.")
    page = text[: _fitting_length(text, room)]
    if page != text:
        page = page[: page.rfind("\n", len(page) * 3 // 4) + 1 or len(page)]
        reply["next_offset"] = offset + len(page)
    reply["text"], reply["offset"] = page, offset
    reply["location"] = location(first, place_after(page.rstrip(), first, document["format"]), document["format"])
    return reply


def _gaps(document: Row, metadata: Metadata) -> list[str]:
    notes = ["It has vanished from its source, and its deletion is withheld."] if document["withheld"] else []
    if document["format"] == "pages" and (scanned := metadata.get("scanned_pages")):
        notes.append(f"Scanned pages are blank here, since they were read without OCR. It has {scanned}.")
    return notes


def _offset_of(db: Db, document: Row, place: int) -> int:
    """Where a line, page, slide or row starts. A row is that of the first sheet that has it."""
    format, passage = document["format"], passage_at(db, document, place)
    if passage is None:
        (last,) = db.execute("SELECT max(last_line) FROM passages WHERE document = ?", (document["id"],)).fetchone()
        raise InvalidInputError(f"The document's text ends at {location(last, last, format)}.")
    text, first = passage["text"].rstrip(), passage["first_line"]
    within = bisect_left(range(len(text)), place, key=lambda offset: place_within(text, first, offset, format))
    return int(passage["start"]) + within


def _start_of_surroundings(db: Db, document: Row, passage: Row, room: int) -> int:
    """A third of the spare room goes before the passage, from the start of a line."""
    spare, start = (room - size_of(passage["text"])) // 3, int(passage["start"])
    if spare <= 0:
        return start
    earliest = max(0, start - spare)
    before = _read(db, document, earliest, start - earliest)[0]
    length = _fitting_length(before[::-1], spare)
    if length == start:
        return 0
    return start - len(before[len(before) - length :].partition("\n")[2])


def _read(db: Db, document: Row, offset: int, length: int) -> tuple[str, int]:
    """Up to `length` characters from `offset`, and the place at which they start."""
    rows = db.execute(
        "SELECT start, first_line, text FROM passages WHERE document = :document AND start <= :offset + :length"
        " AND start >= (SELECT max(start) FROM passages WHERE document = :document AND start <= :offset)"
        " ORDER BY start",
        {"document": document["id"], "offset": offset, "length": length},
    ).fetchall()
    text, skip = "".join(row["text"] for row in rows), offset - rows[0]["start"]
    return text[skip : skip + length], place_within(rows[0]["text"], rows[0]["first_line"], skip, document["format"])


def _fitting_length(text: str, room: int) -> int:
    length = len(text)
    while length and (size := size_of(text[:length])) > room:
        length = length * room // size
    return length
