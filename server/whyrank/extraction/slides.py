"""Presentations, a slide at a time, with the speaker's notes."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape

from whyrank.extraction.extracted import PAGE_BREAK, Content, Extracted
from whyrank.extraction.packed import opened
from whyrank.text import single_line


def read_pptx(content: Content) -> Extracted:
    opened(content)
    slides, titles = [], []
    for number, slide in enumerate(Presentation(BytesIO(content.data)).slides, 1):
        heading = slide.shapes.title
        titles.append(single_line(heading.text) if heading is not None and heading.has_text_frame else "")
        blocks = list(_blocks(shape for shape in slide.shapes if shape != heading))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            blocks.append(_lines(notes))
        blocks = [block for block in blocks if block]
        # Without a heading of its own, a slide would stand under that of the one before.
        slides.append("\n\n".join([f"## {titles[-1] or f'Slide {number}'}", *blocks]) if blocks or titles[-1] else "")
    return Extracted(PAGE_BREAK.join(slides), "slides", titles[0] if titles else None)


def _blocks(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _blocks(shape.shapes)
        elif shape.has_text_frame:
            yield _lines(shape.text_frame)
        elif getattr(shape, "has_table", False):
            rows = (filter(None, (single_line(cell.text) for cell in row.cells)) for row in shape.table.rows)
            yield "\n".join(filter(None, map(" | ".join, rows)))
        elif getattr(shape, "has_chart", False) and shape.chart.has_title:
            yield _lines(shape.chart.chart_title.text_frame)


def _lines(frame: Any) -> str:
    return "\n".join(filter(None, (single_line(paragraph.text) for paragraph in frame.paragraphs)))
