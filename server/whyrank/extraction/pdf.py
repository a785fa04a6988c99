"""PDF, a page at a time, with OCR for scanned pages."""

import re
import unicodedata
from contextlib import suppress
from itertools import islice
from typing import Any

import pypdfium2
from pypdfium2 import raw

from whyrank.extraction.extracted import ENCRYPTED, PAGE_BREAK, SCANNED, Content, Extracted, RefusedError
from whyrank.extraction.outline import DEEPEST, Bookmark, with_headings
from whyrank.text import single_line
from whyrank.worker import restart_clock

LONGEST_STAMP = 30
"""A scanner's app leaves about this much real text on a page."""
LONGEST_HEADER = 300
"""And a court or an archive this much."""
MOST_BOOKMARKS, LONGEST_BOOKMARK = 20_000, 300
OCR_DPI, OCR_LONGEST_SIDE, OCR_SECONDS = 300, 5000, 50
HYPHENATION_OR_JUNK = re.compile("[\x00-\x08\x0e-\x1f\xad\ufffe]")
WITH_TEXT = {raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP}
TRUE_HYPHEN = re.compile("[\x02\ufffe](?=[A-Z0-9])")
LIGATURES = re.compile("[\ufb00-\ufb06]")


def read_pdf(content: Content) -> Extracted:
    try:
        pdf = pypdfium2.PdfDocument(content.data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise RefusedError(ENCRYPTED) from error
        raise
    with pdf:
        pdf.init_forms()
        pages, unread = [], 0
        for at in range(len(pdf)):
            page = pdf[at]
            text = page.get_textpage().get_text_range()
            is_scanned = _may_be_scanned(page, text)
            if is_scanned and content.ocr:
                restart_clock()
                text = max(text, _recognised(page, content.ocr), key=lambda read: len(read.split()))
            unread += is_scanned and not content.ocr
            is_flattened = _flatten_notes(page)
            page.close()
            pages.append(_tidied(f"{text}\n{_new_lines(pdf[at], text)}" if is_flattened else text))
        title = single_line(pdf.get_metadata_value("Title"))
        bookmarks = _bookmarks(pdf)
    if unread and unread >= sum(map(bool, pages)) and max(map(len, pages)) <= LONGEST_STAMP:
        raise RefusedError(SCANNED)
    # Programs leave file names and templates' titles there, so it counts only if the first page shows it.
    is_shown = bool(pages) and title.casefold() in single_line(pages[0]).casefold()
    fields = {"scanned_pages": unread} if unread else {}
    return Extracted(PAGE_BREAK.join(with_headings(pages, bookmarks)), "pages", title if is_shown else None, fields)


def _bookmarks(pdf: Any) -> list[Bookmark]:
    """The library stops at a cycle."""
    found = []
    for bookmark in islice(pdf.get_toc(DEEPEST), MOST_BOOKMARKS):
        with suppress(UnicodeError, pypdfium2.PdfiumError):
            title, target = single_line(_tidied(bookmark.get_title()[:LONGEST_BOOKMARK])), bookmark.get_dest()
            found.append(Bookmark(bookmark.level + 1, title, target.get_index() if target else None))
    return found


def _flatten_notes(page: Any) -> bool:
    """Form fields and notes become text of the page when it is next loaded. Its own text may be lost by that."""
    kinds = set()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        kinds.add(raw.FPDFAnnot_GetSubtype(note := raw.FPDFPage_GetAnnot(page, number)))
        raw.FPDFPage_CloseAnnot(note)
    return bool(kinds & WITH_TEXT and raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS)


def _new_lines(page: Any, printed: str) -> str:
    known = set(map(str.strip, printed.splitlines()))
    return "\n".join(line for line in page.get_textpage().get_text_range().splitlines() if line.strip() not in known)


def _may_be_scanned(page: Any, text: str) -> bool:
    if len(text.strip()) > LONGEST_HEADER:
        return False
    pictures = [picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return bool(pictures) and (not text.strip() or covered > 0.8 * page.get_width() * page.get_height())


def _recognised(page: Any, languages: str) -> str:
    import pytesseract

    picture = page.render(min(OCR_DPI / 72, OCR_LONGEST_SIDE / max(page.get_size())), grayscale=True).to_pil()
    try:
        return str(pytesseract.image_to_string(picture, languages, timeout=OCR_SECONDS))
    except RuntimeError as error:
        raise RefusedError(f"scanned; OCR failed ({single_line(str(error))[:200]})") from error


def _tidied(text: str) -> str:
    text = HYPHENATION_OR_JUNK.sub("", TRUE_HYPHEN.sub("-", text.replace("\f", "\n")))
    return LIGATURES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).strip()
