"""Texts to unit vectors, whatever runs the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from whyrank.models.graph import batches_by_length
from whyrank.models.spec import ModelSpec, Role

Vectors: TypeAlias = NDArray[np.float32]


class Piece(NamedTuple):
    """Text that fits the model's window."""

    text: str
    token_ids: list[int]


class Runtime(Protocol):
    batch_tokens: int
    length_step: int | None

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        """With the special tokens, and never cut short."""

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        """A row for each piece, in order."""

    def rest(self) -> None:
        """Give back what only bulk work needs."""


@dataclass(frozen=True)
class Embedder:
    spec: ModelSpec
    runtime: Runtime

    def embed(self, texts: Sequence[str], role: Role) -> Vectors:
        """A text longer than the window is embedded in even pieces, which are averaged by length."""
        owners, pieces = [], []
        for owner, fitted in enumerate(self._fitted(list(texts), role)):
            owners += [owner] * len(fitted)
            pieces += fitted
        sums = np.zeros((len(texts), len(self.spec.probe)), np.float32)
        lengths = [len(piece.token_ids) for piece in pieces]
        batches = list(batches_by_length(lengths, self.runtime.batch_tokens, self.runtime.length_step))
        vectors = unit(self.runtime.run([[pieces[at] for at in batch] for batch in batches], role))
        for at, vector in zip(chain.from_iterable(batches), vectors, strict=True):
            sums[owners[at]] += vector * len(pieces[at].token_ids)
        return unit(sums)

    def reading_of(self, text: str) -> tuple[float, float]:
        """The share of its tokens that the model knows, and their mean length in bytes."""
        ids = self.runtime.tokenize([text])[0]
        count = max(1, len(ids) - self.spec.special_tokens)
        return 1 - sum(id_ == self.spec.unknown_id for id_ in ids) / count, len(text.encode()) / count

    def _fitted(self, texts: list[str], role: Role) -> list[list[Piece]]:
        prompt = self.spec.prompts[role]
        fitted = []
        for text, ids in zip(texts, self.runtime.tokenize([prompt + text for text in texts]), strict=True):
            if len(ids) <= self.spec.window or len(text) < 2:
                fitted.append([Piece(text, ids[: self.spec.window])])
            else:
                shares = _even_shares(text, math.ceil(len(ids) / (0.95 * self.spec.window)))
                fitted.append([piece for pieces in self._fitted(shares, role) for piece in pieces])
        return fitted


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _even_shares(text: str, count: int) -> list[str]:
    """At least two non-empty shares, cut at a space where one is near."""
    step = max(1, len(text) // count)
    cuts = [0]
    for aim in range(step, len(text) - step + 1, step):
        space = text.rfind(" ", aim - step // 8, aim)
        cuts.append(space if space > cuts[-1] else aim)
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]
