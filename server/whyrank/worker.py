"""A worker process: it makes one call after another for its parent, and ends with it."""

import faulthandler
import os
import pickle
import sys
from importlib import import_module

EXIT_OUT_OF_TIME = 1
"""That of the watchdog, which needs neither Python's lock nor a parent that is still there."""

_seconds = 0.0


def restart_clock() -> None:
    """Gives the call its full time again. Outside a worker it does nothing."""
    if _seconds:
        faulthandler.dump_traceback_later(_seconds, exit=True)


def main() -> None:
    global _seconds
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library may print.
    reply: object = None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            _seconds, module, function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        restart_clock()
        try:
            reply = getattr(import_module(module), function)(*arguments)
        except Exception as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()
