"""Texts to unit vectors, whatever runs the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from whyrank.models.graph import batches_by_length
from whyrank.models.spec import ModelSpec, Role

type Vectors = NDArray[np.float32]


class Piece(NamedTuple):
    """Text that fits the model's window."""

    text: str
    token_ids: Sequence[int]


class EmbeddedQuery(NamedTuple):
    vector: Vectors
    known_share: float
    """Of its tokens."""
    token_bytes: float
    """Their mean length."""


class Runtime(Protocol):
    batch_tokens: int
    length_step: int | None

    def tokenize(self, texts: list[str]) -> Sequence[Sequence[int]]:
        """With the special tokens, and never cut short."""

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        """A row for each piece, in order. It is NaN for a document that a server refuses."""

    def rest(self) -> None:
        """Give back what only documents need."""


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
        lengths = [len(piece.token_ids) for piece in pieces]
        # The longest first, so that the cores finish together.
        batches = list(batches_by_length(lengths, self.runtime.batch_tokens, self.runtime.length_step))[::-1]
        vectors = unit(self.runtime.run([[pieces[at] for at in batch] for batch in batches], role))
        sums = np.zeros((len(texts), len(self.spec.probe)), np.float32)
        for at, vector in zip(chain.from_iterable(batches), vectors, strict=True):
            sums[owners[at]] += vector * lengths[at]
        return unit(sums)

    def embed_query(self, text: str) -> EmbeddedQuery:
        (ids,), prompt = self.runtime.tokenize([text]), self.spec.prompts["query"]
        (prompted,) = self.runtime.tokenize([prompt + text]) if prompt else (ids,)
        if len(prompted) <= self.spec.window:
            (vector,) = unit(self.runtime.run([[Piece(text, prompted)]], "query"))
        else:
            (vector,) = self.embed([text], "query")
        count = max(1, len(ids) - self.spec.special_tokens)
        unknown = 0 if self.spec.unknown_id is None else ids.count(self.spec.unknown_id)
        return EmbeddedQuery(vector, 1 - unknown / count, len(text.encode()) / count)

    def _fitted(self, texts: list[str], role: Role) -> list[list[Piece]]:
        prompt = self.spec.prompts[role]
        fitted = []
        for text, ids in zip(texts, self.runtime.tokenize([prompt + text for text in texts]), strict=True):
            if len(ids) <= self.spec.window or len(text) < 2:
                fitted.append([Piece(text, ids[: self.spec.window])])
            else:
                shares = even_shares(text, math.ceil(len(ids) / (0.95 * self.spec.window)))
                fitted.append([piece for pieces in self._fitted(shares, role) for piece in pieces])
        return fitted


def unit(vectors: Vectors) -> Vectors:
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def even_shares(text: str, count: int) -> list[str]:
    """At least two non-empty shares, cut at a space where one is near."""
    step = max(1, len(text) // count)
    cuts = [0]
    for aim in range(step, len(text) - step + 1, step):
        space = text.rfind(" ", aim - step // 8, aim)
        cuts.append(space if space > cuts[-1] else aim)
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]
