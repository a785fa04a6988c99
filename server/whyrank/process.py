"""Favours that only Linux grants. Elsewhere they are left undone."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

BACKGROUND_NICENESS = 10
M_ARENA_MAX, MOST_HEAPS = -8, 4


def at_low_priority[Result](work: Callable[[], Result]) -> Result:
    """In a thread of its own, since a priority cannot be raised again."""
    with ThreadPoolExecutor(1, "whyrank-low", lower_priority) as thread:
        return thread.submit(work).result()


def lower_priority() -> None:
    """Of this thread, and of the threads and processes that it starts."""
    if sys.platform == "linux":
        with suppress(OSError):
            thread = threading.get_native_id()
            os.setpriority(os.PRIO_PROCESS, thread, max(os.getpriority(os.PRIO_PROCESS, thread), BACKGROUND_NICENESS))


def drop_from_cache(descriptor: int) -> None:
    """A file just written is cached in blocks of 2 MB, and a mapping that reads one row would hold its whole block."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def return_freed_memory() -> None:
    """glibc keeps what was freed in the middle of a heap, which after loading a model is a fifth of the process."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def use_few_heaps() -> None:
    """glibc gives threads up to eight heaps a core, and in time each keeps room for the most that it ever held."""
    if sys.platform == "linux" and (configure := getattr(ctypes.CDLL(None), "mallopt", None)):
        configure(M_ARENA_MAX, min(os.cpu_count() or 1, MOST_HEAPS))
