"""Presentations, a slide at a time, with the speaker's notes."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pptx.oxml import parse_xml
from pptx.package import Package

from whyrank.extraction.extracted import PAGE_BREAK, Content, Extracted
from whyrank.extraction.markup import table_row
from whyrank.extraction.packed import local_name, opened
from whyrank.text import single_line

TITLE = ".//p:sp[p:nvSpPr/p:nvPr/p:ph[@type='title' or @type='ctrTitle']]"
DRAWN_FROM_PARTS = ("/chart", "/diagramData")


def read_pptx(content: Content) -> Extracted:
    """By its XML, since the library's shapes leave out equations and SmartArt, and fail on ink."""
    opened(content)
    slides, titles = [], []
    for number, slide in enumerate(Package.open(BytesIO(content.data)).presentation_part.presentation.slides, 1):
        heading = next(iter(slide.element.xpath(TITLE)), None)
        titles.append("" if heading is None else single_line(" ".join(_blocks(heading))))
        if heading is not None:
            heading.getparent().remove(heading)
        blocks = list(_blocks(slide.element))
        for link in slide.part.rels.values():
            if link.reltype.endswith(DRAWN_FROM_PARTS) and not link.is_external:
                blocks += _labels(parse_xml(link.target_part.blob))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
            blocks += _blocks(notes.element)
        blocks = [block for block in blocks if block]
        # Without a heading of its own, a slide would stand under that of the one before.
        slides.append("\n\n".join([f"## {titles[-1] or f'Slide {number}'}", *blocks]) if blocks or titles[-1] else "")
    return Extracted(PAGE_BREAK.join(slides), "slides", titles[0] if titles else None)


def _blocks(element: Any) -> Iterator[str]:
    name = local_name(element.tag)
    if name == "txBody":
        yield "\n".join(filter(None, map(_text, element.iterfind("{*}p"))))
    elif name == "tbl":
        rows = ([" ".join(_blocks(cell)) for cell in row.iterfind("{*}tc")] for row in element.iterfind("{*}tr"))
        yield "\n".join(filter(None, map(table_row, rows)))
    elif name != "Fallback":  # A picture of what the choice beside it says.
        yield from (block for child in element for block in _blocks(child))


def _labels(drawing: Any) -> list[str]:
    names = [value.text for cache in drawing.iter("{*}strCache") for value in cache.iter("{*}v")]
    return ["\n".join(dict.fromkeys(filter(None, [*map(_text, drawing.iter("{*}p")), *names])))]


def _text(paragraph: Any) -> str:
    return single_line(
        "".join(piece.text or "" if local_name(piece.tag) == "t" else " " for piece in paragraph.iter("{*}t", "{*}br"))
    )
