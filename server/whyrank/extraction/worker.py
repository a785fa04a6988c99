"""A worker process: it reads one file after another from its parent, and ends with it."""

import faulthandler
import os
import pickle
import sys

from whyrank.extraction.extracted import Content, Extracted, RefusedError
from whyrank.extraction.formats import extract

EXIT_OUT_OF_TIME = 1
"""That of the watchdog, which needs neither Python's lock nor a parent that is still there."""


def main(seconds: float) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library may print.

    def restart_clock() -> None:
        faulthandler.dump_traceback_later(seconds, exit=True)

    reply: Extracted | Exception | None = None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            data, type_, encoding, ocr = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        restart_clock()
        try:
            reply = extract(Content(data, type_, encoding, ocr, restart_clock))
        except (RefusedError, ImportError, MemoryError) as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(float(sys.argv[1]))
