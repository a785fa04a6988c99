"""Which reader a file gets, and the checks that hold for all of them."""

import logging
import re
from importlib import import_module

from whyrank.extraction.extracted import Content, Extracted, RefusedError
from whyrank.extraction.plain import read_plain
from whyrank.filetypes import HTML_TYPES, LARGEST_TEXT_MB

EXTRACTION_VERSION = 3
"""Raise it with any change to what files give: each source then reads its documents again."""

READERS = {
    "pdf": "pdf.read_pdf",
    **dict.fromkeys(("docx", "docm"), "writing.read_docx"),
    "odt": "writing.read_odt",
    "rtf": "writing.read_rtf",
    "epub": "writing.read_epub",
    **dict.fromkeys(("pptx", "pptm", "ppsx"), "slides.read_pptx"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "sheets.read_workbook"),
    **dict.fromkeys(("csv", "tsv"), "sheets.read_delimited"),
    **dict.fromkeys(HTML_TYPES, "markup.read_html"),
    "ipynb": "notebook.read_notebook",
    "eml": "mail.read_mail",
}
"""By name, so that only the worker that meets a format imports its libraries."""
# A key's header with its body. The header alone is common in documentation and in parsers.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.{0,300}?[A-Za-z0-9+/]{60}"
    r"|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[A-Z0-9]{58}",
    re.DOTALL,
)

log = logging.getLogger(__name__)


def extract(content: Content) -> Extracted:
    """Raises `RefusedError` for a file that will never be read as it is."""
    if not content.data:
        return Extracted("")
    try:
        extracted = _read(content)
    except RefusedError, ImportError, MemoryError:
        raise
    except RecursionError:
        raise RefusedError("nested too deeply") from None
    except Exception as error:  # Parsers fail in every way on a damaged file.
        log.debug("Parsing failed.", exc_info=True)
        raise RefusedError(f"broken; not a valid {content.type.upper()} file") from error
    if len(extracted.text) > LARGEST_TEXT_MB * 10**6:
        raise RefusedError(f"holds over {LARGEST_TEXT_MB} million characters")
    if PRIVATE_KEY.search(extracted.text):
        raise RefusedError("holds a private key")
    return extracted


def _read(content: Content) -> Extracted:
    if content.type not in READERS:
        return read_plain(content)
    module, _, name = READERS[content.type].partition(".")
    reader = getattr(import_module(f"{__package__}.{module}"), name)
    extracted: Extracted = reader(content, extract) if content.type == "eml" else reader(content)
    return extracted
