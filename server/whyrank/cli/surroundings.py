"""What a command sets for its whole process: signals and the log."""

import logging
import signal
from collections.abc import Callable
from typing import NoReturn

from whyrank.cli import render

LOG_FORMAT = "whyrank: %(message)s"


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


def hide_in_logs(hide: Callable[[str], str]) -> None:
    """The libraries that connectors use log by themselves."""

    class Hiding(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return render.harmless(hide(super().format(record)))

    for handler in logging.getLogger().handlers:
        handler.setFormatter(Hiding(LOG_FORMAT))
