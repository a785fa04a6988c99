"""Favours that only Linux grants. Elsewhere they are left undone."""

import ctypes
import os
import sys
import threading
from contextlib import suppress

BACKGROUND_NICENESS = 10


def lower_thread_priority() -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            thread = threading.get_native_id()
            os.setpriority(os.PRIO_PROCESS, thread, max(os.getpriority(os.PRIO_PROCESS, thread), BACKGROUND_NICENESS))


def return_freed_memory() -> None:
    """glibc keeps what was freed in the middle of a heap, which after loading a model is a fifth of the process."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
