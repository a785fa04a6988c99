"""Getting a model ready in the background, so that nothing has to wait for it."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from whyrank.errors import ClosedError, ModelError, UnknownModelError
from whyrank.models.embedder import Embedder
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.preparation import EXIT_UNKNOWN_MODEL, EXIT_WRONG_KIND
from whyrank.models.reranker import OpenVinoReranker, Reranker, TorchReranker
from whyrank.models.spec import DEFAULTS, Kind, ModelSpec, RerankerSpec, Spec, prepared_folder
from whyrank.models.torch_runtime import TorchRuntime, chosen_device, load_reference
from whyrank.text import single_line

RETRY_AFTER_SECONDS = 60

ItsSpec = TypeVar("ItsSpec", bound=Spec)
Loaded = TypeVar("Loaded")


class _Loading(ABC, Generic[ItsSpec, Loaded]):
    """Starts loading at once. With `outlives_us`, a first download goes on after this process has ended."""

    _spec_type: type[ItsSpec]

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
    def is_due_for_retry(self) -> bool:
        return self._error is not None and time.monotonic() - self._failed_at > RETRY_AFTER_SECONDS

    def get(self, timeout: float | None) -> Loaded | None:
        """None if it is not ready in time."""
        if self._loaded is None:
            self._thread.join(timeout)
        if self._error:
            raise self._error.with_traceback(None)
        return self._loaded

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    @abstractmethod
    def _run(self, spec: ItsSpec, reference: Any | None) -> Loaded:
        """On sentence-transformers if there is a `reference`, else as exported."""

    def _load(self) -> None:
        try:
            spec = self._spec_type.load(self._folder) or self._prepare()
            device, reference = chosen_device(), None
            if not spec.is_exported or device != "cpu":
                reference = load_reference(self.name, device, may_download=False, kind=self._kind)
            self._loaded = self._run(spec, reference)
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

    def _prepare(self) -> ItsSpec:
        self._folder.mkdir(parents=True, exist_ok=True)
        # -P and the working folder keep whatever lies in the user's current folder from being imported.
        command = [sys.executable, "-P", "-m", "whyrank.models.preparation", self._kind, self.name, str(self._folder)]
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
        if spec := self._spec_type.load(self._folder):
            return spec
        if child.returncode in (EXIT_UNKNOWN_MODEL, EXIT_WRONG_KIND):
            shutil.rmtree(self._folder, ignore_errors=True)
        raise _failure(self._kind, self.name, child.returncode, cause)


class LoadingModel(_Loading[ModelSpec, Embedder]):
    _spec_type = ModelSpec

    def _run(self, spec: ModelSpec, reference: Any | None) -> Embedder:
        return Embedder(spec, OpenVinoRuntime(self._folder, spec) if reference is None else TorchRuntime(reference))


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
