"""Files to documents, several at a time where they need a worker."""

import os
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec

from whyrank.errors import ClosedError
from whyrank.extraction.extracted import SCANNED, Content, RefusedError
from whyrank.extraction.formats import READERS, extract
from whyrank.filetypes import HTML_TYPES, type_of
from whyrank.records import Document, File, Skipped
from whyrank.workers import LimitError, Workers

MOST_SECONDS = 60.0
"""For a file, and again for each page that needs OCR."""
MOST_MEMORY_MB = 2000
WORKERS = min(os.cpu_count() or 1, 4)


class Extractor:
    """`ocr` names Tesseract's languages. It is used only if the extra and the program are installed."""

    ahead = 2 * WORKERS
    """How many files to start before waiting for the first."""

    def __init__(self, ocr: str | None) -> None:
        self._wanted_ocr = ocr
        self._threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="whyrank-extract")
        self._workers = Workers(MOST_SECONDS, MOST_MEMORY_MB)
        self._lock = threading.Lock()
        self._is_closed = False

    @cached_property
    def ocr(self) -> str | None:
        return self._wanted_ocr if find_spec("pytesseract") and shutil.which("tesseract") else None

    def could_now_read(self, reason: str) -> bool:
        """Whether a file that was skipped for this reason is worth another try, though it has not changed."""
        return reason.startswith("unreadable") or (
            reason.startswith("scanned") and (reason != SCANNED or bool(self.ocr))
        )

    def start(self, file: File) -> Document | Skipped | Future[Document | Skipped]:
        """Plain text is done at once."""
        if (file.type or type_of(file.id)) not in READERS:
            return self.document(file)
        return self._start_reading(file)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._workers.end(busy_ones_too=True)
        self._threads.shutdown()
        self._workers.end(busy_ones_too=True)

    def document(self, file: File) -> Document | Skipped:
        self._stop_if_closed()
        type_ = file.type or type_of(file.id)
        may_be_template = type_ in HTML_TYPES and not file.type  # What a server declares as HTML is a page.
        content = Content(file.content, type_, file.encoding, self.ocr if type_ in READERS else None, may_be_template)
        try:
            found = self._workers.call(extract, content) if type_ in READERS else extract(content)
        except (RefusedError, LimitError) as error:
            return Skipped(file.id, str(error), version=file.version)
        except (OSError, ImportError) as error:  # That may not be the file's fault.
            self._stop_if_closed()
            return Skipped(file.id, f"unreadable ({error})", failed=True)
        fields = {**({"type": file.type} if file.type else {}), **found.fields, **file.metadata}
        return Document(
            file.id, found.text, found.title, file.url, file.modified, fields, file.readers, found.format, file.version
        )

    def _start_reading(self, file: File) -> Future[Document | Skipped]:
        with self._lock:
            self._stop_if_closed()
            return self._threads.submit(self.document, file)

    def _stop_if_closed(self) -> None:
        if self._is_closed:
            raise ClosedError("whyrank closed while a file was being read.")
