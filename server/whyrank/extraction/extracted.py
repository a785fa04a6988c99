"""What a format's reader is given, and what it gives back."""

from dataclasses import dataclass, field

from whyrank.records import Format, Metadata
from whyrank.text import decode

ENCRYPTED = "encrypted; it needs a password"
SCANNED = 'scanned; OCR needs Tesseract and pip install ".[ocr]"'
PAGE_BREAK = "\n\f\n"


class RefusedError(Exception):
    """Its message is the reason for which the file is skipped."""


@dataclass(frozen=True, slots=True)
class Content:
    data: bytes
    type: str
    encoding: str | None = None
    ocr: str | None = None
    """Tesseract's languages, or None for no OCR."""
    may_be_template: bool = False

    def text(self) -> str:
        if (text := decode(self.data, self.encoding)) is None:
            raise RefusedError("binary file")
        return text


@dataclass(frozen=True, slots=True)
class Extracted:
    text: str
    format: Format = "markdown"
    title: str | None = None
    fields: Metadata = field(default_factory=dict)
