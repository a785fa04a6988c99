"""The time that one search may spend waiting for its sources."""

import time


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.asked_at = seconds, time.time()
        self._end = time.monotonic() + seconds

    def left(self, keeping: float = 0) -> float:
        """`keeping` is the share that a later step needs."""
        return max(0.0, self._end - keeping * self.seconds - time.monotonic())

    def extend(self, seconds: float) -> None:
        self._end += seconds

    def __str__(self) -> str:
        return f"the deadline of {self.seconds:g} s"
