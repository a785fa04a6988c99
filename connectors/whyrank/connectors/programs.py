"""Running another program so that it can neither prompt, nor hang for ever, nor outlive whyrank."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from whyrank.protocol import Context, SourceError

WATCH_SECONDS = 0.05
GRACE_SECONDS = 0.1
LAST_WORDS_BYTES = 8000


def _words(command: object) -> object:
    """As a shell would split it, though none is run."""
    if not isinstance(command, str):
        return command
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)  # There they part folders.


def _found_beside_the_config(command: list[str], info: ValidationInfo) -> list[str]:
    """Links are left alone, since a virtual environment's Python is one."""
    program = os.path.expanduser(command[0])
    return [os.path.join(info.context or "", program) if os.path.dirname(program) else program, *command[1:]]


Command = Annotated[list[str], Field(min_length=1), BeforeValidator(_words), AfterValidator(_found_beside_the_config)]


@dataclass
class Running:
    output: IO[bytes]
    heard_at: float = field(default_factory=time.monotonic)
    """Move it on to show that the program is still at work."""


@contextmanager
def running(
    command: Sequence[str],
    context: Context,
    patience: float,
    *,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
) -> Iterator[Running]:
    """Read its output to the end. Raises if it then fails, or once it has not been heard for `patience` seconds."""
    name = os.path.basename(command[0])
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        try:  # A session of its own has no terminal on which to ask for a password.
            process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=context.config_folder,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise SourceError(f"Cannot run {command[0]}: {error.strerror}.") from error
        assert process.stdout
        state, has_ended, is_silent = Running(process.stdout), threading.Event(), threading.Event()

        def watch() -> None:
            while not has_ended.wait(WATCH_SECONDS):
                if time.monotonic() - state.heard_at > patience:
                    is_silent.set()
                if is_silent.is_set() or context.closing.is_set():
                    _end(process)
                    return

        threading.Thread(target=watch, name="whyrank-program", daemon=True).start()
        with process:
            try:
                yield state
                process.wait()
            except BaseException:
                _end(process)
                raise
            finally:
                has_ended.set()
        if is_silent.is_set():
            raise SourceError(f"{name} was silent for {patience:g} s.")
        if process.returncode:
            raise SourceError(f"{name} ended with code {process.returncode}. {last_words(stderr)}")


def last_words(log: IO[bytes]) -> str:
    """Whole lines only, since half a secret would not be recognised as one."""
    start = log.seek(max(0, log.seek(0, os.SEEK_END) - LAST_WORDS_BYTES))
    lines = [line for line in log.read().decode(errors="replace").splitlines()[bool(start) :] if line.strip()]
    return next((line for line in lines if line.startswith("fatal:")), lines[-1] if lines else "")


def end_children_marked(variable: str, value: str) -> None:
    """For a program that a library started, and of which we know only its environment."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.environ().get(variable) == value:
                child.kill()


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its children, and the orphans of its group. First gently, so that `docker run` stops its container."""
    import psutil

    family = []
    with suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
