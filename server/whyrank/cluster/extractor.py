"""Files to documents on a cluster. The files' bytes travel, so the nodes need no shared disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial

from whyrank.background import in_background
from whyrank.cluster.connection import Cluster
from whyrank.errors import ClosedError
from whyrank.extraction.extractor import Extractor
from whyrank.records import Document, File, Skipped

FILES_A_ROUND, BYTES_A_ROUND = 4000, 256_000_000
TASKS_A_CPU, MOST_FILES_A_TASK = 4, 32
GATHERING_SECONDS = 0.2

_Waiting = tuple[File, Future[Document | Skipped]]


class ClusterExtractor(Extractor):
    """Files are gathered into rounds, since a dataset is made at once. One is gathered while the last is read."""

    ahead = 2 * FILES_A_ROUND

    def __init__(self, cluster: Cluster, ocr: str | None) -> None:
        super().__init__(ocr)
        self._cluster = cluster
        self._waiting: list[_Waiting] = []
        self._bytes, self._is_sending = 0, False
        self._taken = threading.Condition()

    def close(self) -> None:
        super().close()
        with self._taken:
            self._taken.notify_all()

    def _start_reading(self, file: File) -> Future[Document | Skipped]:
        with self._taken:
            self._taken.wait_for(lambda: not self._is_full or self._is_closed)
            self._stop_if_closed()
            self._waiting.append((file, future := Future[Document | Skipped]()))
            self._bytes += len(file.content)
            if not self._is_sending:
                self._is_sending = True
                in_background(self._send, "cluster")
            return future

    @property
    def _is_full(self) -> bool:
        return len(self._waiting) >= FILES_A_ROUND or self._bytes >= BYTES_A_ROUND

    def _send(self) -> None:
        while True:
            with self._taken:
                seen = -1
                while seen < (seen := len(self._waiting)) and not self._is_full:
                    self._taken.wait(GATHERING_SECONDS)
                files, self._waiting, self._bytes = self._waiting, [], 0
                self._is_sending = bool(files)
                self._taken.notify_all()
            if not files:
                return
            try:
                self._read(files)
            except BaseException as error:
                for _, future in files:
                    if not future.done():
                        future.set_exception(error)

    def _read(self, files: list[_Waiting]) -> None:
        count = max(-(-len(files) // MOST_FILES_A_TASK), TASKS_A_CPU * sum(self._cluster.cpus()))
        shares = [files[start::count] for start in range(min(count, len(files)))]
        tasks = [[file for file, _ in share] for share in shares]
        for at, documents in self._cluster.map(partial(_reader, self._wanted_ocr), tasks):
            if self._is_closed:
                raise ClosedError("whyrank closed while files were being read.")
            for (_, future), document in zip(shares[at], documents, strict=True):
                future.set_result(document)


@cache
def _reader(ocr: str | None) -> Callable[[list[File]], list[Document | Skipped]]:
    """On a node. Its parsers run under the same limits as anywhere."""
    extractor = Extractor(ocr)
    return lambda files: list(map(extractor.document, files))
