"""Getting a model ready in the background, so that nothing has to wait for it."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time

from whyrank.errors import ClosedError, ModelError, UnknownModelError
from whyrank.models.embedder import Embedder
from whyrank.models.export import EXIT_UNKNOWN_MODEL
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.spec import DEFAULT_MODEL, ModelSpec, prepared_folder
from whyrank.models.torch_runtime import TorchRuntime, chosen_device, load_reference

RETRY_AFTER_SECONDS = 60


class LoadingModel:
    """Starts loading at once. With `outlives_us`, a first download goes on after this process has ended."""

    def __init__(self, name: str, *, outlives_us: bool = False) -> None:
        self.name = name
        self._folder = prepared_folder(name)
        self._outlives_us = outlives_us
        self._closed = threading.Event()
        self._embedder: Embedder | None = None
        self._error: ModelError | ClosedError | None = None
        self._failed_at = 0.0
        self._thread = threading.Thread(target=self._load, name="whyrank-model", daemon=True)
        self._thread.start()

    @property
    def is_due_for_retry(self) -> bool:
        return self._error is not None and time.monotonic() - self._failed_at > RETRY_AFTER_SECONDS

    def get(self, timeout: float | None) -> Embedder | None:
        """None if it is not ready in time."""
        if self._embedder is None:
            self._thread.join(timeout)
        if self._error:
            raise self._error.with_traceback(None)
        return self._embedder

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _load(self) -> None:
        try:
            spec = ModelSpec.load(self._folder) or self._prepare()
            device = chosen_device()
            if spec.is_exported and device == "cpu":
                self._embedder = Embedder(spec, OpenVinoRuntime(self._folder, spec))
            else:
                self._embedder = Embedder(spec, TorchRuntime(load_reference(self.name, device, may_download=False)))
        except Exception as error:
            self._failed_at = time.monotonic()
            if isinstance(error, ModelError | ClosedError):
                self._error = error
            else:
                cause = " ".join(str(error).split())[:300]
                self._error = ModelError(
                    f"Cannot load the model {self.name}: {cause} Delete {self._folder} to have it prepared again."
                )

    def _prepare(self) -> ModelSpec:
        self._folder.mkdir(parents=True, exist_ok=True)
        # -P and the working folder keep whatever lies in the user's current folder from being imported.
        command = [sys.executable, "-P", "-m", "whyrank.models.export", self.name, str(self._folder)]
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                command if self._outlives_us else [*command, "--with-parent"],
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
        if spec := ModelSpec.load(self._folder):
            return spec
        if child.returncode == EXIT_UNKNOWN_MODEL:
            shutil.rmtree(self._folder, ignore_errors=True)
        raise _failure(self.name, child.returncode, cause)


def _failure(name: str, exit_code: int, cause: str) -> ModelError:
    if exit_code == EXIT_UNKNOWN_MODEL:
        problem = f"is not a model folder ({cause})" if os.path.isabs(name) else "is not on the hub, or is private"
        return UnknownModelError(
            f"Unknown model: {name} {problem}. Give a sentence-transformers model, such as {DEFAULT_MODEL}, "
            "or a folder that holds one."
        )
    return ModelError(
        f"Cannot download or prepare the model {name}: {cause or f'exit code {exit_code}'} "
        "Check the connection, or give --model a local folder."
    )
