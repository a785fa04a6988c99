"""Where in its document a text stands: on which lines, pages, slides or rows."""

from whyrank.records import Format

UNITS: dict[Format, str] = {"pages": "page", "slides": "slide", "rows": "row"}


def place_after(text: str, place: int, format: Format) -> int:
    """Where `text` ends if it starts at `place`. A sheet starts with a form feed, and then its name as row 0."""
    if format == "rows" and "\f" in text:
        return text.count("\n", text.rindex("\f")) - 1
    return place + text.count(_separator(format))


def place_within(passage: str, first: int, offset: int, format: Format) -> int:
    """`first` is the place of the passage's first word."""
    lead = len(passage) - len(passage.lstrip())
    if offset < lead:
        return first - passage.count(_separator(format), offset, lead)
    return place_after(passage[lead:offset], first, format)


def location(first: int, last: int, format: Format) -> str:
    unit, first, last = UNITS.get(format, "line"), max(first, 1), max(last, 1)
    if last < first:  # It ends on a later sheet.
        return f"from {unit} {first}"
    return f"{unit} {first}" if first == last else f"{unit}s {first}-{last}"


def _separator(format: Format) -> str:
    return "\f" if format in ("pages", "slides") else "\n"
