"""Texts to vectors on a cluster. The model travels with them, once to each node."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from whyrank.cluster.connection import Cluster
from whyrank.config import cache_folder
from whyrank.errors import ClusterError
from whyrank.models.embedder import Embedder, Vectors
from whyrank.models.openvino_runtime import OpenVinoRuntime
from whyrank.models.spec import PROBE, SAME_VECTOR, ModelSpec, prepared_folder
from whyrank.models.torch_runtime import TorchRuntime, load_reference

CPUS_AN_ACTOR = 4
TEXTS_A_CPU, TEXTS_A_GPU = 64, 2048
"""In one task: about a second's work."""


@dataclass(frozen=True)
class _Parcel:
    """A folder in Ray's object store."""

    name: str
    files: dict[str, Any]

    def unpacked(self) -> Path:
        import ray

        folder = cache_folder() / "received" / self.name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                shutil.rmtree(draft := Path(f"{folder}.draft"), ignore_errors=True)
                for name, content in self.files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(ray.get(content))
                draft.rename(folder)
        return folder


class ClusterEmbedder:
    """On the GPUs if the cluster has any, and else on its CPUs."""

    def __init__(self, cluster: Cluster, spec: ModelSpec) -> None:
        self._cluster, self.spec = cluster, spec
        self._has_gpus = bool(cluster.amounts("GPU"))
        self._is_exported = spec.is_exported and not self._has_gpus
        # PyTorch needs the original, which each node downloads unless it is a folder here.
        folder = prepared_folder(spec.name) if self._is_exported else Path(spec.name)
        self._parcel = self._packed(folder) if os.path.isabs(folder) else None

    def embed(self, texts: Sequence[str]) -> Iterator[tuple[int, Vectors]]:
        """The vectors of the texts from each position on, in any order."""
        if self._has_gpus:
            cores, size, actors = 0, TEXTS_A_GPU, sum(self._cluster.amounts("GPU"))
        else:
            cores = min(CPUS_AN_ACTOR, *(cpus := self._cluster.cpus()))
            size, actors = TEXTS_A_CPU * cores, sum(amount // cores for amount in cpus)
        tasks = [texts[start : start + size] for start in range(0, len(texts), size)]
        load = partial(_loaded, self.spec, self._parcel, self._is_exported, cores)
        needs = {"num_cpus": cores} if cores else {"num_gpus": 1}
        for at, vectors in self._cluster.map(load, tasks, min(actors, len(tasks)), **needs):
            yield at * size, vectors

    def _packed(self, folder: Path) -> _Parcel:
        files, stored, whole = {}, dict[bytes, Any](), hashlib.sha256()
        for file in sorted(folder.rglob("*")):
            name = file.relative_to(folder).as_posix()
            if file.is_file() and not name.startswith(("compiled/", ".")) and file.suffix != ".lock":
                digest = hashlib.sha256(content := file.read_bytes()).digest()
                files[name] = stored[digest] = stored.get(digest) or self._cluster.ray.put(content)
                whole.update(os.fsencode(name) + digest)
        return _Parcel(whole.hexdigest()[:24], files)


def _loaded(spec: ModelSpec, parcel: _Parcel | None, is_exported: bool, cores: int) -> Callable[[list[str]], Vectors]:
    """On a node. Without `cores`, on a GPU."""
    if parcel and is_exported:
        embedder = Embedder(spec, OpenVinoRuntime(parcel.unpacked(), spec, cores=cores))
    else:
        name = str(parcel.unpacked()) if parcel else spec.name
        embedder = Embedder(spec, TorchRuntime(load_reference(name, "cpu" if cores else "cuda", may_download=True)))
        if embedder.embed([PROBE], "document")[0] @ spec.probe < SAME_VECTOR:
            raise ClusterError(f"A node has other weights of {spec.name}. Delete them from its hub cache.")
    return partial(embedder.embed, role="document")
