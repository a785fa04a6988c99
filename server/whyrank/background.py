"""Work that may hang on another system, in threads that never keep the process from ending."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial

LOOK_SECONDS = 0.5


def in_background[Result](work: Callable[[], Result], name: str) -> Future[Result]:
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=f"whyrank-{name}", daemon=True).start()
    return future


def side_by_side[Given, Result](
    work: Callable[[Given], Result], items: Iterable[Given], at_once: int
) -> Iterator[Result]:
    """Like `map`, with up to `at_once` items under way."""
    started = deque[Future[Result]]()
    for item in items:
        started.append(in_background(partial(work, item), "read"))
        if len(started) >= at_once:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def interruptibly(wait: Callable[[float], object], timeout: float | None = None) -> None:
    """Until `wait` says yes. On Windows, Ctrl-C cannot end a wait without a limit."""
    while not wait(LOOK_SECONDS if timeout is None else timeout) and timeout is None:
        pass
