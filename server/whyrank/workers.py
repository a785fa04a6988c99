"""Calling a parser in a worker process, so that no input can stall, bloat or crash whyrank."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from whyrank.worker import EXIT_OUT_OF_TIME

WATCH_SECONDS = 0.05
IDLE_SECONDS = 20


class LimitError(Exception):
    """Its message says which limit the input broke."""


class _Worker:
    def __init__(self) -> None:
        # -P keeps whatever lies in the user's current folder from being imported.
        command = [sys.executable, "-P", "-c", "from whyrank.worker import main; main()"]
        environment = os.environ | {"OMP_THREAD_LIMIT": "1"}  # Tesseract's threads only slow it down.
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
        self.idle_since: float | None = None
        self.is_too_large = False
        self.has_started = False

    def exchange(self, request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.has_started = self.has_started or pickle.load(self.process.stdout) is None
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def end(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass


class Workers:
    """There are as many as threads call at once. One that has been idle for a while ends."""

    def __init__(self, most_seconds: float, most_mb: int) -> None:
        self.most_seconds, self.most_mb = most_seconds, most_mb
        self._workers: list[_Worker] = []
        self._lock = threading.Lock()
        self._is_watched = False

    def call[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Raises what the function raises, `LimitError`, or `ChildProcessError` if the worker died otherwise."""
        worker, started = self._take(), time.monotonic()
        try:
            reply: Result = worker.exchange((self.most_seconds, function.__module__, function.__name__, arguments))
        except EOFError, OSError, pickle.UnpicklingError:
            worker.end()
            raise self._cause_of_death(worker, time.monotonic() - started) from None
        except BaseException:  # Its reply would reach the next caller.
            worker.end()
            raise
        finally:
            worker.idle_since = time.monotonic()
        if isinstance(reply, Exception):
            raise self._out_of_memory() if isinstance(reply, MemoryError) else reply
        return reply

    def end(self, *, busy_ones_too: bool) -> None:
        with self._lock:
            for worker in list(self._workers):
                if worker.idle_since:
                    self._drop(worker)
                elif busy_ones_too:
                    worker.process.kill()

    def _take(self) -> _Worker:
        with self._lock:
            worker = next((idle for idle in self._workers if idle.idle_since and idle.process.poll() is None), None)
            if worker is None:
                self._workers.append(worker := _Worker())
            worker.idle_since = None
            if not self._is_watched:
                threading.Thread(target=self._watch, name="whyrank-limits", daemon=True).start()
                self._is_watched = True
            return worker

    def _drop(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.end()

    def _cause_of_death(self, worker: _Worker, seconds: float) -> Exception:
        if worker.is_too_large:
            return self._out_of_memory()
        # A crash has the same code, and on Windows so has a kill.
        if worker.has_started and worker.process.returncode == EXIT_OUT_OF_TIME and seconds >= self.most_seconds:
            return LimitError(f"takes over {self.most_seconds:g} s to read")
        return ChildProcessError(f"its worker process ended with code {worker.process.returncode}")

    def _out_of_memory(self) -> LimitError:
        return LimitError(f"needs over {self.most_mb} MB of memory")

    def _watch(self) -> None:
        """By looking, since only Linux enforces a limit on a process's memory."""
        import psutil

        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                for worker in list(self._workers):
                    is_alive = worker.process.poll() is None
                    if worker.idle_since and (not is_alive or time.monotonic() - worker.idle_since > IDLE_SECONDS):
                        self._drop(worker)
                    elif is_alive and not worker.idle_since:
                        with suppress(psutil.Error):
                            process = psutil.Process(worker.process.pid)
                            family = [process, *process.children()] if os.name == "nt" else [process]  # A launcher.
                            if sum(each.memory_info().rss for each in family) > self.most_mb * 10**6:
                                worker.is_too_large = True
                                worker.process.kill()
                if not self._workers:
                    self._is_watched = False
                    return
