"""The command's entry point, ahead of all heavy imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


def start() -> NoReturn:
    with importing():
        from whyrank.process import use_few_heaps

        use_few_heaps()  # Before any library starts a thread.
        from whyrank.cli.main import run
    run()


@contextmanager
def importing() -> Iterator[None]:
    """What imports make is never garbage. Walking it slows the start, and would stall a search now and then."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
