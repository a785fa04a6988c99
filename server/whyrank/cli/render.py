"""Replies as text for people. Colour is used only on a terminal, and documents' own control codes never pass."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from whyrank.replies import (
    CheckReply,
    ExplainedHit,
    ExplainReply,
    FetchReply,
    ForgetReply,
    JobReply,
    SearchReply,
    SnapshotReply,
    SourceStatus,
    StatusReply,
    Target,
    TokenEntry,
    counted,
    in_short,
    to_json,
)

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
BOLD, DIM, PLACE, MATCH = "1", "2", "1;36", "1;33"
STYLE = re.compile(f"(\x1b\\[(?:0|{BOLD}|{DIM}|{PLACE}|{MATCH})m)")


def harmless(text: str) -> str:
    """A form feed parts a PDF's pages, and a vertical tab is the line break of office programs."""
    return CONTROL.sub("\ufffd", text.replace("\f", "\n").replace("\v", "\n"))


def harmless_json(reply: object) -> str:
    """The same value. JSON itself lets the control codes from 0x7f on pass."""
    return CONTROL.sub(lambda code: f"\\u{ord(code[0]):04x}", to_json(reply))


def one_line(text: str) -> str:
    return harmless(" ".join(text.splitlines()))


def styled(text: str, style: str) -> str:
    return f"\x1b[{style}m{one_line(text)}\x1b[0m"


def as_printed(lines: Iterable[str], *, on_a_terminal: bool) -> str:
    """Of all control codes, only the styles are left, and those only where they show as colour."""
    in_colour = on_a_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    pieces = STYLE.split("\n".join(lines))
    return "".join(piece * in_colour if at % 2 else harmless(piece) for at, piece in enumerate(pieces))


def search_lines(reply: SearchReply, highlights: Callable[[str], list[tuple[int, int]]]) -> Iterator[str]:
    with_source = len({hit["source"] for hit in reply["results"]}) > 1
    for number, hit in enumerate(reply["results"], 1):
        place = f"{hit['source']}: {hit['document']}" if with_source else hit["document"]
        names = dict.fromkeys(["keyword", "vector", *hit["ranks"]])
        ranks = ", ".join(f"{name} {_rank(hit['ranks'].get(name))}" for name in names)
        title = "" if hit["document"].endswith(hit["title"]) else f"  {styled(hit['title'], BOLD)}"
        yield f"{number}. {styled(place, PLACE)} {hit['location']}{title}"
        yield "   " + styled(f"score {hit['score']:.4g} · {ranks} · id {hit['id']}", DIM)
        if copies := hit.get("also_in"):
            more = f" and {hit['more_copies']} more" if "more_copies" in hit else ""
            yield "   " + styled("also in " + ", ".join(copy["document"] for copy in copies) + more, DIM)
        text = _highlighted(hit["text"], highlights(hit["text"]))
        yield from (f"   {line}" for line in text.split("\n") if line.strip())
        yield ""
    if reply["match"] == "weak":
        yield styled("These are weak matches.", DIM)
    yield from note_lines(reply["notes"])


def explain_lines(reply: ExplainReply) -> Iterator[str]:
    yield one_line(reply["summary"])
    for number, hit in enumerate(reply["results"], 1):
        yield from _explained(f"{number}.", hit)
    if "parts" in (target := reply.get("target", Target())):
        yield from _explained("Target:", target)
    if arguments := target.get("remedy", {}).get("arguments"):
        yield f"   returned by {one_line(to_json(arguments))}"
    yield from note_lines(reply["notes"])


def job_lines(reply: JobReply) -> Iterator[str]:
    counts = f"{reply['added']:,} added, {reply['updated']:,} updated, {reply['unchanged']:,} unchanged"
    pending = f"; {counted(reply['pending_vectors'], 'vector')} pending" if reply["pending_vectors"] else ""
    yield f"{counts}, {reply['removed']:,} removed{pending}."
    yield from _skipped_lines(reply)
    yield from note_lines(reply["notes"])


def fetch_lines(reply: FetchReply) -> Iterator[str]:
    yield f"{styled(reply['document'], PLACE)} {reply['location']}  {styled(reply['title'], BOLD)}"
    yield harmless(reply["text"].rstrip("\n"))
    yield from note_lines(reply.get("notes", []))
    if reply["next_offset"] is not None:
        yield styled(f"For more, add --offset {reply['next_offset']}", DIM)


def status_lines(reply: StatusReply) -> Iterator[str]:
    sizes = f"{counted(reply['documents'], 'document')}, {counted(reply['passages'], 'passage')}"
    yield one_line(f"{sizes}, {counted(reply['pending_vectors'], 'vector')} pending. Model: {reply['model']}")
    if "tuning" in reply:
        yield f"Tuned: {in_short(reply['tuning'])}."
    for source in reply["sources"]:
        synced = f", synced {source['last_sync']}" if source["last_sync"] else ""
        synced += f", next {source['next_sync']}" if source["next_sync"] else ""
        kind = f"{source['type']} {source.get('path', '')}".strip()
        kind += f", written by {source['writer']}" if "writer" in source else ""
        kind += f", live {source['live']}" if "live" in source else ""
        yield f"\n{styled(source['name'], PLACE)} " + one_line(
            f"({kind}): {counted(source['documents'], 'document')}{synced}"
        )
        yield "   " + one_line(f"fields: {', '.join(source['fields'])}")
        yield from (f"   {line}" for line in _skipped_lines(source))
    for job in reply["jobs"]:
        if job["state"] != "done" or len(reply["jobs"]) == 1:
            outcome = f"{next(job_lines(job))} {job.get('error', '')}".rstrip()
            yield f"\nJob {job['job']} ({job['state']}): {one_line(outcome)}"
    yield from note_lines(reply["notes"])


def check_lines(reply: CheckReply) -> Iterator[str]:
    yield one_line(
        f"{reply['config']} is valid." if reply["config"] else "There is no config file. Name one with --config."
    )
    for source in reply["sources"]:
        verdict = "ok    " if source["ok"] else "FAILED"
        yield f"{verdict} {styled(source['name'], PLACE)} " + one_line(
            f"({source['type']}, {source['seconds']:g} s): {source['detail']}"
        )


def token_lines(tokens: list[TokenEntry]) -> Iterator[str]:
    if not tokens:
        yield "There are no tokens."
    for token in tokens:
        groups = f", groups {', '.join(token['groups'])}" if token["groups"] else ""
        rights = "reads and writes" if token["write"] else "reads"
        yield f"{styled(token['name'], PLACE)} " + one_line(f"({rights}{groups}), made {token['created']}")


def snapshot_lines(reply: SnapshotReply) -> Iterator[str]:
    held = f"{counted(reply['documents'], 'document')} in {reply['bytes'] / 10**6:,.1f} MB"
    yield one_line(f"Wrote {held} to {reply['path']}.")
    if pending := reply["pending_vectors"]:
        yield f"Vectors are pending for {counted(pending, 'passage')}. Whatever serves the copy makes them."


def forget_lines(reply: ForgetReply) -> Iterator[str]:
    yield f"Removed {counted(reply['removed'], 'document')}."
    yield from note_lines(reply["notes"])


def _explained(label: str, hit: ExplainedHit | Target) -> Iterator[str]:
    yield f"\n{label} {styled(hit['document'], PLACE)} {hit['location']}  score {hit['score']:.4g}"
    for part in hit["parts"]:
        raw = "" if part["raw"] is None else f"raw {part['raw']:.4g}"
        raw += one_line(f" from {part['via']['document']} {part['via']['location']}") if "via" in part else ""
        yield f"   {part['name']:<14} {_rank(part['rank']):>5} {part['contribution']:+9.4f}  {raw}".rstrip()
    if hit["terms"]:
        yield "   " + styled("terms: " + ", ".join(f"{term} {score:.3g}" for term, score in hit["terms"].items()), DIM)


def _highlighted(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        if end > at:
            pieces += [harmless(text[at:start]), styled(text[max(at, start) : end], MATCH)]
            at = end
    return "".join([*pieces, harmless(text[at:])])


def _rank(rank: int | None) -> str:
    return f"#{rank}" if rank else "-"


def _skipped_lines(reply: JobReply | SourceStatus) -> Iterator[str]:
    for reason, count in reply["skipped_counts"].items():
        names = [skipped["document"] for skipped in reply["skipped"] if skipped["reason"] == reason][:3]
        examples = f": {', '.join(names)}{', …' if count > len(names) else ''}" if names else ""
        yield one_line(f"Skipped {count:,} ({reason}){examples}")


def note_lines(notes: list[str]) -> Iterator[str]:
    return (styled(f"Note: {note}", DIM) for note in notes)
