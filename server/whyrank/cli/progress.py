"""A progress bar with the time left, on a terminal only."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from whyrank.records import Progress, Stage, no_progress

LABELS: dict[Stage, str] = {
    "reading": "Reading documents",
    "model": "Loading the model (the first time, it is downloaded)",
    "embedding": "Making vectors",
    "searching": "Searching",
    "sweeping": "Trying settings",
}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    count = progress.TextColumn("{task.fields[count]}")
    left = progress.TimeRemainingColumn(compact=True)
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), count, left)
    tasks: dict[Stage, progress.TaskID] = {}
    lock = threading.Lock()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def show(stage: Stage, done: int, total: int) -> None:
            is_counted = stage != "model"
            with lock:
                if stage not in tasks:
                    for other in list(tasks):
                        bar.remove_task(tasks.pop(other))
                    tasks[stage] = bar.add_task(LABELS[stage], total=None, completed=done, count="")
                if is_counted:
                    shown = f"{done:,}/{total:,}" if total else f"{done:,}"
                    bar.update(tasks[stage], completed=done, total=total or None, count=shown)

        yield show
