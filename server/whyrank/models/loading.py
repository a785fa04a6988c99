"""Getting a model ready in the background, so that nothing has to wait for it."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from whyrank.background import interruptibly
from whyrank.errors import ClosedError, ModelError, UnknownModelError
from whyrank.model_server import SERVED, ModelServer
from whyrank.models.embedder import Embedder
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.reranker import OpenVinoReranker, Reranker, TorchReranker
from whyrank.models.spec import (
    DEFAULTS,
    EXIT_UNKNOWN_MODEL,
    EXIT_WRONG_KIND,
    SPEC_FILE,
    Kind,
    ModelSpec,
    RerankerSpec,
    Spec,
    prepared_folder,
)
from whyrank.models.torch_runtime import DEVICE_VARIABLE, TorchRuntime, chosen_device, load_reference
from whyrank.text import single_line

HEAD_START_SECONDS = 0.02
"""For the compiler to get under way, which needs Python's lock only to begin."""


log = logging.getLogger(__name__)
_prepared_again: set[Path] = set()


class _Loading[ItsSpec: Spec, Loaded](ABC):
    """Starts loading at once. With `outlives_us`, a first download goes on after this process has ended."""

    _spec_type: type[ItsSpec]
    _retry_after_seconds = 60

    def __init__(self, name: str, *, outlives_us: bool = False) -> None:
        self.name, self._kind = name, self._spec_type.kind
        self._folder = prepared_folder(name, self._kind)
        self._outlives_us = outlives_us
        self._closed = threading.Event()
        self._loaded: Loaded | None = None
        self._error: ModelError | ClosedError | None = None
        self._failed_at = 0.0
        self._thread = threading.Thread(target=self._load, name=f"whyrank-{self._kind}", daemon=True)
        self._thread.start()

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @property
    def is_due_for_retry(self) -> bool:
        return self._error is not None and time.monotonic() - self._failed_at > self._retry_after_seconds

    def get(self, timeout: float | None) -> Loaded | None:
        """None if it is not ready in time."""
        if self._loaded is None:
            interruptibly(self._has_ended, timeout)
        if self._error:
            raise self._error.with_traceback(None)
        return self._loaded

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    @abstractmethod
    def _run(self, spec: ItsSpec, reference: Any | None) -> Loaded:
        """On sentence-transformers if there is a `reference`, else as exported."""

    def _get_ready(self) -> Loaded:
        if (device := chosen_device()) != "cpu" and (loaded := self._run_on_device(device)):
            return loaded
        written = 0
        with suppress(OSError):  # Another process may prepare it again meanwhile, and once is enough.
            written = (self._folder / SPEC_FILE).stat().st_mtime_ns
        try:
            if spec := self._spec_type.load(self._folder):
                return self._run_on_cpu(spec)
        except Exception as error:
            if isinstance(error, ClosedError | MemoryError) or self._folder in _prepared_again:
                raise
            log.warning("The %s %s would not load, so it is prepared again.", self._kind, self.name)
            spec = self._prepare(f"--replace={written}")
            _prepared_again.add(self._folder)
            return self._run_on_cpu(spec)
        return self._run_on_cpu(self._prepare())

    def _has_ended(self, timeout: float) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run_on_cpu(self, spec: ItsSpec) -> Loaded:
        return self._run(spec, None if spec.is_exported else self._reference("cpu"))

    def _run_on_device(self, device: str) -> Loaded | None:
        """None if a GPU that nobody asked for cannot be used, as when other programs have filled it."""
        spec = self._spec_type.load(self._folder) or self._prepare()
        try:
            return self._run(spec, self._reference(device))
        except Exception as error:
            problem = f"The {self._kind} {self.name} cannot run on {device}: {single_line(str(error))[:200]}"
        if os.environ.get(DEVICE_VARIABLE):
            raise ModelError(f"{problem} Change or unset {DEVICE_VARIABLE}.")
        log.warning("%s It runs on the CPU.", problem)
        return None

    def _reference(self, device: str) -> Any:
        return load_reference(self.name, device, may_download=False, kind=self._kind)

    def _load(self) -> None:
        try:
            self._loaded = self._get_ready()
        except Exception as error:
            self._failed_at = time.monotonic()
            if isinstance(error, ModelError | ClosedError):
                self._error = error
            else:
                cause = single_line(str(error))[:300]
                self._error = ModelError(
                    f"Cannot load the {self._kind} {self.name}: {cause} "
                    f"Delete {self._folder} to have it prepared again."
                )

    def _prepare(self, *flags: str) -> ItsSpec:
        self._folder.mkdir(parents=True, exist_ok=True)
        # -P and the working folder keep whatever lies in the user's current folder from being imported.
        command = [sys.executable, "-P", "-m", "whyrank.models.preparation", self._kind, self.name, str(self._folder)]
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                [*command, *flags] if self._outlives_us else [*command, *flags, "--with-parent"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env=os.environ | {"PYTHONUTF8": "1"},
            )
            while child.poll() is None and not self._closed.wait(0.05):
                pass
            if child.stdin:
                child.stdin.close()
            if child.returncode is None:
                if not self._outlives_us:
                    child.kill()
                    child.wait()
                raise ClosedError("whyrank closed while the model was being prepared.")
            output.seek(0)
            cause = output.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        if not (flags and child.returncode) and (spec := self._spec_type.load(self._folder)):
            return spec
        if child.returncode in (EXIT_UNKNOWN_MODEL, EXIT_WRONG_KIND) and not flags:
            shutil.rmtree(self._folder, ignore_errors=True)
        raise _failure(self._kind, self.name, child.returncode, cause)


class LoadingModel(_Loading[ModelSpec, Embedder]):
    """Until `may_stall` is set, a step that would hold up every other thread is put off."""

    _spec_type = ModelSpec

    def __init__(self, name: str, *, outlives_us: bool = False, may_stall: threading.Event | None = None) -> None:
        self._may_stall = may_stall
        self._needs_to_stall = False
        super().__init__(name, outlives_us=outlives_us)

    @property
    def is_held_back(self) -> bool:
        return self._needs_to_stall and self._may_stall is not None and not self._may_stall.is_set()

    def get(self, timeout: float | None) -> Embedder | None:
        if timeout is None and self._may_stall:
            self._may_stall.set()
        return super().get(timeout)

    def _run(self, spec: ModelSpec, reference: Any | None) -> Embedder:
        runtime = OpenVinoRuntime(self._folder, spec, self._hold_back) if reference is None else TorchRuntime(reference)
        return Embedder(spec, runtime)

    def _hold_back(self) -> None:
        self._needs_to_stall = True
        time.sleep(HEAD_START_SECONDS)
        while self._may_stall and not self._may_stall.wait(0.05):
            if self._closed.is_set():
                raise ClosedError("whyrank closed while the model was being loaded.")


class ConnectingModel(LoadingModel):
    """One that an embedding server runs."""

    _retry_after_seconds = 3

    def __init__(self, name: str, server: ModelServer | None, deadline: float) -> None:
        self._server, self._deadline = server, deadline
        super().__init__(name)

    def close(self) -> None:
        self._closed.set()  # A request that hangs is left behind.

    def _get_ready(self) -> Embedder:
        from whyrank.models.server_runtime import served_embedder  # Its client takes long to import.

        if not self._server:
            model = self.name.removeprefix(SERVED)
            raise ModelError(f"The model {model} runs on a server. Give --config with its [model_server].")
        return served_embedder(
            self._server.model_copy(update={"model": self.name.removeprefix(SERVED)}), self._deadline, self._closed
        )


class LoadingReranker(_Loading[RerankerSpec, Reranker]):
    _spec_type = RerankerSpec

    def _run(self, spec: RerankerSpec, reference: Any | None) -> Reranker:
        return OpenVinoReranker(self._folder, spec) if reference is None else TorchReranker(reference, spec)


def _failure(kind: Kind, name: str, exit_code: int, cause: str) -> ModelError:
    if exit_code == EXIT_WRONG_KIND:
        problem = "is not a trained cross-encoder: it cannot tell answers from other passages"
    elif exit_code == EXIT_UNKNOWN_MODEL:
        problem = f"is not a model folder ({cause})" if os.path.isabs(name) else "is not on the hub, or is private"
    else:
        return ModelError(
            f"Cannot download or prepare the {kind} {name}: {cause or f'exit code {exit_code}'} "
            f"Check the connection, or give --{kind} a local folder."
        )
    wanted = "model" if kind == "model" else "cross-encoder"
    return UnknownModelError(
        f"Unknown {kind}: {name} {problem}. Give a sentence-transformers {wanted}, such as {DEFAULTS[kind]}, "
        "or a folder that holds one."
    )
