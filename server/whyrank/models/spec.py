"""A model's name, and what is known of it once it is prepared."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from whyrank.config import cache_folder
from whyrank.errors import UnknownModelError
from whyrank.model_server import SERVED
from whyrank.paths import resolve_path

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
DEFAULT_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
SPEC_FILE = "spec.json"
HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
PREPARATION_VERSION = 3
"""Raise it with any change to the export or the spec, and models are prepared again."""
PROBE = "On 3 March the harbour office moved its tide tables online, and the ferry now leaves at 07:45. " * 4
"""Its vector is a model's fingerprint."""
SHORT_PROBE = "When does the first ferry leave the harbour?"
SAME_VECTOR = 0.995
EXIT_UNKNOWN_MODEL, EXIT_WRONG_KIND = 3, 4
"""Of the process that prepares a model."""

type Kind = Literal["model", "reranker"]
type Role = Literal["query", "document"]

DEFAULTS = {"model": DEFAULT_MODEL, "reranker": DEFAULT_RERANKER}
USUAL_PUBLISHERS = {"model": "sentence-transformers", "reranker": "cross-encoder"}


@dataclass(frozen=True)
class Spec:
    kind: ClassVar[Kind]
    name: str
    window: int
    pad_id: int
    probe: list[float]
    """What the model gives for a fixed input."""
    is_exported: bool

    def save(self, folder: Path) -> None:
        """The spec appears last and at once, so a folder that has one is complete."""
        draft = folder / "spec.draft"
        draft.write_text(json.dumps(asdict(self)), "utf-8")
        draft.replace(folder / SPEC_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / SPEC_FILE
        return cls(**json.loads(file.read_text("utf-8"))) if file.exists() else None


@dataclass(frozen=True)
class ModelSpec(Spec):
    kind = "model"
    short_probe: list[float]
    prompts: dict[Role, str]
    special_tokens: int
    """How many the tokenizer adds to each text."""
    unknown_id: int | None
    unrelated_cosine: float
    related_cosine: float
    """Typical cosines of a question to a passage on another subject and to its answer: the model's own scale."""


@dataclass(frozen=True)
class RerankerSpec(Spec):
    kind = "reranker"
    takes_token_types: bool
    scale: float
    """By how much an answer's logit typically passes that of a passage on another subject."""


def canonical_name(name: str, kind: Kind = "model") -> str:
    """A folder's resolved path, or the hub's full name. A server's model keeps its own."""
    if name.startswith(SERVED) and kind == "model":
        return name
    if name and (folder := resolve_path(name)).is_dir():
        return str(folder)
    if not HUB_NAME.fullmatch(name):
        raise UnknownModelError(
            f"There is no {kind} folder {name!r}. Give a folder that exists, or a name such as {DEFAULTS[kind]}."
        )
    return name if "/" in name else f"{USUAL_PUBLISHERS[kind]}/{name}"


def prepared_folder(name: str, kind: Kind = "model") -> Path:
    identity = f"{PREPARATION_VERSION} {name}"
    if os.path.isabs(name):  # A local model may be trained further in place.
        files = sorted((str(file), file.stat().st_mtime_ns) for file in Path(name).rglob("*") if file.is_file())
        identity += repr(files)
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
    return cache_folder() / f"{kind}s" / f"{Path(name).name}-{digest}"
