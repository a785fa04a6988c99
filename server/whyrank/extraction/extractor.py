"""Running the readers in worker processes, so that no file can stall, bloat or crash whyrank."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec

from whyrank.errors import ClosedError
from whyrank.extraction.extracted import SCANNED, Content, Extracted, RefusedError
from whyrank.extraction.formats import READERS, extract
from whyrank.extraction.worker import EXIT_OUT_OF_TIME
from whyrank.filetypes import type_of
from whyrank.records import Document, File, Skipped

MOST_SECONDS = 60.0
"""For a file, and again for each page that needs OCR."""
MOST_MEMORY_MB = 2000
WORKERS = min(os.cpu_count() or 1, 4)
WATCH_SECONDS = 0.05
IDLE_SECONDS = 20


class _Worker:
    def __init__(self) -> None:
        # -P keeps whatever lies in the user's current folder from being imported.
        command = [sys.executable, "-P", "-m", "whyrank.extraction.worker", str(MOST_SECONDS)]
        environment = os.environ | {"OMP_THREAD_LIMIT": "1"}  # Tesseract's threads only slow it down.
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
        self.idle_since: float | None = None
        self.is_too_large = False
        self._has_started = False

    def read(self, content: Content) -> Extracted:
        assert self.process.stdin and self.process.stdout
        try:
            self._has_started = self._has_started or pickle.load(self.process.stdout) is None
            pickle.dump((content.data, content.type, content.encoding, content.ocr), self.process.stdin)
            self.process.stdin.flush()
            reply: Extracted | Exception = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            reply = self._cause_of_death()
        if isinstance(reply, MemoryError):
            raise RefusedError(f"needs over {MOST_MEMORY_MB} MB of memory")
        if isinstance(reply, Exception):
            raise reply
        return reply

    def end(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass

    def _cause_of_death(self) -> Exception:
        code = self.process.wait()
        if self.is_too_large:
            return MemoryError()
        if self._has_started and code == EXIT_OUT_OF_TIME:
            return RefusedError(f"takes over {MOST_SECONDS:g} s to read")
        return OSError(f"its worker process ended with code {code}")  # That may not be the file's fault.


class Extractor:
    """`ocr` names Tesseract's languages. It is used only if the extra and the program are installed."""

    def __init__(self, ocr: str | None) -> None:
        self._wanted_ocr = ocr
        self._threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="whyrank-extract")
        self._workers: list[_Worker] = []
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None
        self._is_closed = False

    @cached_property
    def ocr(self) -> str | None:
        return self._wanted_ocr if find_spec("pytesseract") and shutil.which("tesseract") else None

    def could_now_read(self, reason: str) -> bool:
        """Whether a file that was skipped for this reason is worth another try, though it has not changed."""
        return reason.startswith("scanned") and (reason != SCANNED or self.ocr is not None)

    def start(self, file: File) -> Document | Skipped | Future[Document | Skipped]:
        """Plain text is done at once."""
        if (file.type or type_of(file.id)) not in READERS:
            return self._document(file)
        with self._lock:
            self._stop_if_closed()
            return self._threads.submit(self._document, file)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._workers:
                worker.process.kill()
        self._threads.shutdown()
        with self._lock:
            while self._workers:
                self._workers.pop().end()

    def _document(self, file: File) -> Document | Skipped:
        type_ = file.type or type_of(file.id)
        content = Content(file.content, type_, file.encoding, self.ocr if type_ in READERS else None)
        try:
            found = self._in_worker(content) if type_ in READERS else extract(content)
        except RefusedError as error:
            return Skipped(file.id, str(error), version=file.version)
        except (OSError, ImportError) as error:
            self._stop_if_closed()
            return Skipped(file.id, f"unreadable ({error})", failed=True)
        fields = {**({"type": file.type} if file.type else {}), **found.fields, **file.metadata}
        return Document(
            file.id, found.text, found.title, file.url, file.modified, fields, file.readers, found.format, file.version
        )

    def _in_worker(self, content: Content) -> Extracted:
        with self._lock:
            self._stop_if_closed()
            worker = next((idle for idle in self._workers if idle.idle_since and idle.process.poll() is None), None)
            if worker is None:
                self._workers.append(worker := _Worker())
            worker.idle_since = None
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="whyrank-limits", daemon=True)
                self._watcher.start()
        try:
            return worker.read(content)
        finally:
            worker.idle_since = time.monotonic()

    def _watch(self) -> None:
        """By looking, since only Linux enforces a limit on a process's memory. Idle workers give theirs back."""
        import psutil

        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                for worker in list(self._workers):
                    is_alive = worker.process.poll() is None
                    if worker.idle_since and (not is_alive or time.monotonic() - worker.idle_since > IDLE_SECONDS):
                        self._workers.remove(worker)
                        worker.end()
                    elif is_alive and not worker.idle_since:
                        with suppress(psutil.Error):
                            if psutil.Process(worker.process.pid).memory_info().rss > MOST_MEMORY_MB * 10**6:
                                worker.is_too_large = True
                                worker.process.kill()
                if not self._workers:
                    self._watcher = None
                    return

    def _stop_if_closed(self) -> None:
        if self._is_closed:
            raise ClosedError("whyrank closed while a file was being read.")
