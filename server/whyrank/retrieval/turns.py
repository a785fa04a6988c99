"""A limit on the searches that compute at once. More would answer no sooner, and would starve a sync."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

AT_ONCE = min(max(os.cpu_count() or 0, 2), 8)


class Turns:
    """In order of arrival. A semaphore lets a newcomer pass those who wait."""

    def __init__(self) -> None:
        self._line = deque[threading.Event]()
        self._lock = threading.Lock()

    @contextmanager
    def taken(self) -> Iterator[None]:
        own = threading.Event()
        try:
            with self._lock:
                self._line.append(own)
                must_wait = len(self._line) > AT_ONCE
            if must_wait:
                own.wait()
            yield
        finally:
            with self._lock:
                self._line.remove(own)
                if len(self._line) >= AT_ONCE:
                    self._line[AT_ONCE - 1].set()
