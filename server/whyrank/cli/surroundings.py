"""What a command sets for its whole process: signals, standard output and the log."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn, TextIO

from whyrank.cli import render
from whyrank.secrecy import hide_in_log

LOG_FORMAT = "whyrank: %(message)s"

log = logging.getLogger(__name__)


def on_stop_signals(action: Callable[[], None]) -> None:
    """So that the programs of sources end too, and their files go. A second signal ends us at once."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # As under nohup.

    def handle(*ignored: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        action()

    for number in numbers:
        signal.signal(number, handle)


def interrupt() -> NoReturn:
    raise KeyboardInterrupt


def reserve_stdout() -> TextIO:
    """For replies alone. What a connector, a library or a child process prints goes to standard error from now on."""
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def start_log() -> None:
    """Warnings and tracebacks go through it too, since they can quote a secret or a document."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Harmless(LOG_FORMAT))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    sys.excepthook = lambda *failure: log.error("Failed unexpectedly.", exc_info=failure)
    threading.excepthook = lambda failure: log.error("A thread failed unexpectedly.", exc_info=failure.exc_value)


class _Harmless(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Later lines are indented, so that quoted text cannot pass for an entry."""
        return render.harmless("\n  ".join(hide_in_log(super().format(record)).splitlines()))
