"""A model's name, and what is known of it once it is prepared."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from platformdirs import user_cache_path

from whyrank.config import resolve_path
from whyrank.errors import UnknownModelError

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
PREPARATION_VERSION = 1
"""Raise it with any change to the export or the spec, and models are prepared again."""
PROBE = "On 3 March the harbour office moved its tide tables online, and the ferry now leaves at 07:45. " * 4
"""Its vector is a model's fingerprint."""
SAME_VECTOR = 0.995
QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # Otherwise transformers asks a hosted service to convert old weights.
    "TRANSFORMERS_VERBOSITY": "error",
}

Role: TypeAlias = Literal["query", "document"]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    window: int
    prompts: dict[Role, str]
    pad_id: int
    probe: list[float]
    unrelated_cosine: float
    related_cosine: float
    """Typical cosines of a question to a passage on another subject and to its answer: the model's own scale."""
    is_exported: bool

    def save(self, folder: Path) -> None:
        """The spec appears last and at once, so a folder that has one is complete."""
        draft = folder / "spec.draft"
        draft.write_text(json.dumps(asdict(self)), "utf-8")
        draft.replace(folder / "spec.json")

    @classmethod
    def load(cls, folder: Path) -> "ModelSpec | None":
        file = folder / "spec.json"
        return cls(**json.loads(file.read_text("utf-8"))) if file.exists() else None


def canonical_name(name: str) -> str:
    """A folder's resolved path, or the hub's full name."""
    if name and (folder := resolve_path(name)).is_dir():
        return str(folder)
    if not HUB_NAME.fullmatch(name):
        raise UnknownModelError(
            f"There is no model folder {name!r}. Give a folder that exists, or a name such as {DEFAULT_MODEL}."
        )
    return name if "/" in name else f"sentence-transformers/{name}"


def prepared_folder(name: str) -> Path:
    identity = f"{PREPARATION_VERSION} {name}"
    if os.path.isabs(name):  # A local model may be trained further in place.
        files = sorted((str(file), file.stat().st_mtime_ns) for file in Path(name).rglob("*") if file.is_file())
        identity += repr(files)
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
    cache = os.environ.get("WHYRANK_CACHE") or user_cache_path("whyrank", appauthor=False)
    return resolve_path(cache) / "models" / f"{Path(name).name}-{digest}"
