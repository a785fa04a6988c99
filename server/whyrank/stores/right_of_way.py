"""Writers in this process pause for its searches, which would otherwise share Python's lock with them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_PAUSE = 0.05
REPLY_SECONDS = 0.001
PAUSE_EARNED = 2
"""For each second of work, so that no stream of searches takes a writer under a third of its speed."""


class RightOfWay:
    def __init__(self) -> None:
        self._searches = 0
        self._ended = threading.Condition()
        self._credit, self._counted_until = 0.0, 0.0

    @contextmanager
    def taken(self) -> Iterator[None]:
        with self._ended:
            self._searches += 1
        try:
            yield
        finally:
            with self._ended:
                self._searches -= 1
                self._ended.notify_all()

    def give(self) -> None:
        """For a writer to call between small steps."""
        if not self._searches:
            return
        began = time.monotonic()
        self._credit = min(self._credit + PAUSE_EARNED * (began - self._counted_until), LONGEST_PAUSE)
        self._counted_until = began
        if self._credit > LONGEST_PAUSE / 2:
            with self._ended:
                self._ended.wait_for(lambda: not self._searches, self._credit)
            time.sleep(REPLY_SECONDS)
            self._counted_until = time.monotonic()
            self._credit -= self._counted_until - began
