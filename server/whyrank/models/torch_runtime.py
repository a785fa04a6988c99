"""sentence-transformers itself: the reference, the GPU path, and the runtime of a model that will not export."""

import os
import shutil
import threading
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from whyrank.errors import ModelError
from whyrank.models.embedder import Piece, Vectors
from whyrank.models.spec import PROBE, Kind, Role
from whyrank.text import single_line

DEVICE_VARIABLE = "WHYRANK_DEVICE"
QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # Otherwise transformers asks a hosted service to convert old weights.
    "TRANSFORMERS_VERBOSITY": "error",
}
LONGEST_HUB_TIMEOUT = 86_400
"""Behind a mirror, decades are often set. The hub's client then overflows whenever it has to connect again."""


def configure_libraries() -> None:
    """Before they are imported."""
    os.environ.update(QUIET_LIBRARIES)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if (seconds := os.environ.get(name, "")).isdecimal():
            os.environ[name] = str(min(int(seconds), LONGEST_HUB_TIMEOUT))


def chosen_device() -> str:
    """WHYRANK_DEVICE, else CUDA if it works, else the CPU."""
    if device := os.environ.get(DEVICE_VARIABLE):
        return device
    if not shutil.which("nvidia-smi"):  # Spares machines without the driver the seconds that importing torch takes.
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def load_reference(name: str, device: str, *, may_download: bool, kind: Kind = "model") -> Any:
    configure_libraries()
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

    load: Any = SentenceTransformer if kind == "model" else CrossEncoder
    model = load(name, device=device, local_files_only=not may_download, model_kwargs={"dtype": torch.float32}).eval()
    if device != "cpu":  # Only a run shows a GPU that is full, or too old for this build. The first one is slow, too.
        model.encode(PROBE) if kind == "model" else model.predict((PROBE, PROBE))
    return model


def plain_tokenizer(model: Any) -> Tokenizer | None:
    """A copy of the model's tokenizer that neither pads nor cuts, if it is of the `tokenizers` library."""
    backend = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
    if not isinstance(backend, Tokenizer):
        return None
    tokenizer = Tokenizer.from_str(backend.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class TorchRuntime:
    def __init__(self, model: Any) -> None:
        self.batch_tokens = 2048 if model.device.type == "cpu" else 32768
        self.length_step: int | None = None
        self._model = model
        self._tokenizer = plain_tokenizer(model)
        self._lock = threading.Lock()  # Each call reconfigures the model's own tokenizer.

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        if self._tokenizer:
            return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]
        with self._lock:
            return list(self._model.tokenizer(texts, verbose=False)["input_ids"])

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        return np.concatenate([self._encode(batch, role) for batch in batches], dtype=np.float32)

    def _encode(self, batch: list[Piece], role: Role) -> Any:
        encode = self._model.encode_query if role == "query" else self._model.encode_document
        try:
            with self._lock:
                return encode([piece.text for piece in batch], batch_size=len(batch), show_progress_bar=False)
        except RuntimeError as error:  # As when another program has filled the GPU.
            raise ModelError(f"The model failed on {self._model.device}: {single_line(str(error))[:100]}") from None

    def rest(self) -> None:
        """The one model serves both kinds of work, but other programs can use what its batches took of a GPU."""
        if self._model.device.type == "cuda":
            import torch

            torch.cuda.empty_cache()
