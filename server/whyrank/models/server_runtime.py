"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import base64
import logging
import math
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import httpx2
import numpy as np

from whyrank.background import in_background, side_by_side
from whyrank.errors import ClosedError, ModelError, ModelMismatchError
from whyrank.model_server import ModelServer
from whyrank.models.description import measure
from whyrank.models.embedder import Embedder, Piece, Vectors, even_shares, unit
from whyrank.models.spec import PROBE, SAME_VECTOR, ModelSpec, Role
from whyrank.text import single_line

BYTES_A_TOKEN = 4
"""The server's tokenizer is unknown."""
PAUSES = (0.5, 1, 2, 4)
"""Seconds between the tries for a batch of documents."""
LONGEST_PAUSE = 60
DOCUMENT_SECONDS = 120
REST_SECONDS = 3
"""After a failure, queries do not wait for the server. It is tried again in the background, at most this often."""
PASSING, REFUSING = (408, 409, 429), (400, 413, 422, 500)
SHORTEST_SPLIT = 64
TOO_LONG = ("token", "length", "too long", "too large", "context")

log = logging.getLogger(__name__)


class _UnavailableError(ModelError):
    code, retry_after = 0, 0.0


class _RefusedError(_UnavailableError):
    """Perhaps because of one text, or of a limit. Servers differ in how they say so."""

    is_too_long = False


def served_embedder(settings: ModelServer, deadline: float, closed: threading.Event) -> Embedder:
    runtime = ServerRuntime(settings, deadline, closed)
    spec = ModelSpec(
        name=settings.name,
        window=settings.window,
        prompts=runtime.prompts,
        pad_id=0,
        special_tokens=0,
        unknown_id=None,
        is_exported=False,
        **measure(runtime.ask_patiently),
    )
    runtime.probe = np.asarray(spec.probe, np.float32)
    return Embedder(spec, runtime)


class ServerRuntime:
    batch_tokens = 100_000
    length_step: int | None = None

    def __init__(self, settings: ModelServer, deadline: float, closed: threading.Event) -> None:
        self._settings, self._deadline, self._closed = settings, deadline, closed
        self.prompts: dict[Role, str] = {"query": settings.query_prompt, "document": settings.document_prompt}
        self.probe: Vectors | None = None
        parts = urlsplit(settings.url)
        self._url, self._host = parts._replace(path=f"{parts.path}/embeddings").geturl(), parts.netloc.split("@")[-1]
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        )
        self._failure: ModelError | None = None
        self._tried_at, self._last_said = 0.0, ""
        self._trying = threading.Lock()

    def tokenize(self, texts: list[str]) -> list[range]:
        return [range(math.ceil(len(text.encode()) / BYTES_A_TOKEN)) for text in texts]

    def run(self, batches: list[list[Piece]], role: Role) -> Vectors:
        size, texts = self._settings.batch_size, [[piece.text for piece in batch] for batch in batches]
        requests = [some[start : start + size] for some in texts for start in range(0, len(some), size)]
        work = self._queries if role == "query" else partial(self.ask_patiently, role=role)
        if role == "query" and (failure := self._failure):
            in_background(self._try_again, "model-server")
            raise failure.with_traceback(None)
        running = in_background(
            lambda: np.concatenate(list(side_by_side(work, requests, self._settings.requests_at_once))), "model-server"
        )
        end = time.monotonic() + (self._deadline if role == "query" else math.inf)
        while not self._closed.is_set():
            try:
                return running.result(max(0, min(end - time.monotonic(), 0.1)))
            except TimeoutError:
                if time.monotonic() >= end:
                    raise self._failed(self._unavailable(f"did not answer within {self._deadline:g} s")) from None
        raise ClosedError("whyrank closed while the embedding server was being asked.")

    def rest(self) -> None:
        """The memory is the server's."""

    def ask_patiently(self, texts: Sequence[str], role: Role) -> Vectors:
        pauses = iter(PAUSES)
        while True:
            try:
                self._confirm_model()
                return self._ask(texts, role)
            except _UnavailableError as error:
                if error.code != 429:  # A limit on the rate of documents is no reason to leave queries unasked.
                    self._failed(error)
                pause = next(pauses, None) if error.code or self.probe is not None else None  # Else it never answered.
                if pause is None or self._closed.wait(min(max(pause, error.retry_after), LONGEST_PAUSE)):
                    raise

    def _ask(self, texts: Sequence[str], role: Role) -> Vectors:
        """What the server refuses is halved, and the halves of one text are averaged."""
        try:
            return self._request(texts, role)
        except _RefusedError as error:
            if half := len(texts) // 2:
                return np.concatenate([self._ask(texts[:half], role), self._ask(texts[half:], role)])
            if error.is_too_long and len(texts[0]) >= SHORTEST_SPLIT:
                return unit(self._ask(even_shares(texts[0], 2), role).sum(axis=0, keepdims=True))
            if role == "query" or self.probe is None:
                raise
        healthy = self._request([PROBE], role)  # If this is refused too, the text is not the cause.
        try:
            return self._request(texts, role)
        except _RefusedError:
            return np.full_like(healthy, np.nan)

    def _queries(self, texts: list[str]) -> Vectors:
        try:
            return self._ask(texts, "query")
        except _RefusedError:
            raise
        except _UnavailableError as error:
            raise self._failed(error) from None

    def _try_again(self) -> None:
        if time.monotonic() - self._tried_at >= REST_SECONDS and self._trying.acquire(blocking=False):
            try:
                self._confirm_model()
            except ModelError as error:
                self._failed(error)
            finally:
                self._trying.release()

    def _confirm_model(self) -> None:
        """A server that was down may have come back with another model under the same name."""
        if self._failure and self.probe is not None:
            if self._request([PROBE], "document")[0] @ self.probe < SAME_VECTOR:
                raise self._failed(self._changed())
            self._failure = None

    def _failed(self, error: ModelError) -> ModelError:
        self._failure, self._tried_at = error, time.monotonic()
        return error

    def _request(self, texts: Sequence[str], role: Role) -> Vectors:
        prompted = [self.prompts[role] + text for text in texts]
        body = {"model": self._settings.model, "input": prompted, "encoding_format": "base64"}
        try:
            response = self._client.post(self._url, json=body, timeout=DOCUMENT_SECONDS)
        except httpx2.HTTPError as error:
            raise self._unavailable(f"cannot be reached ({type(error).__name__})") from None
        if not response.is_success:
            raise self._refusal(response)
        try:
            items = sorted(response.json()["data"], key=lambda item: item.get("index", 0))
            vectors = np.stack([_numbers(item["embedding"]) for item in items])
            if vectors.shape[:-1] != (len(texts),) or not np.isfinite(vectors).all() or not vectors.any(axis=1).all():
                raise ValueError
        except ValueError, KeyError, TypeError, AttributeError:
            problem = "did not answer with a vector for each text. Its url usually ends in /v1"
            raise ModelError(f"The embedding server at {self._host} {problem}.") from None
        if self.probe is not None and vectors.shape[1] != len(self.probe):
            raise self._failed(self._changed())
        return unit(vectors)

    def _refusal(self, response: httpx2.Response) -> ModelError:
        """The server's words may repeat another caller's text, so they go to the log alone."""
        code, said = response.status_code, single_line(response.text)
        said = (said.replace(self._settings.api_key, "…") if self._settings.api_key else said)[:200]
        is_too_long = code == 413 or any(word in said.lower() for word in TOO_LONG)
        if said != self._last_said and code not in PASSING and not (code in REFUSING and is_too_long):
            log.warning("The embedding server at %s answered %d: %s", self._host, code, said)
            self._last_said = said
        if code in REFUSING:
            error = _RefusedError(f"The embedding server at {self._host} refused a request with {code}. See the log.")
            error.code, error.is_too_long = code, is_too_long
            return error
        if code in PASSING or code >= 500:
            failure, wait = self._unavailable(f"answered {code}"), response.headers.get("Retry-After", "")
            failure.code, failure.retry_after = code, float(wait) if wait.isdecimal() else float(code == 429)
            return failure
        advice = "Check api_key" if code in (401, 403) else "Check url and model"
        return ModelError(f"The embedding server at {self._host} answered {code}. {advice} in [model_server].")

    def _unavailable(self, problem: str) -> _UnavailableError:
        return _UnavailableError(f"The embedding server at {self._host} {problem}. It is tried again shortly.")

    def _changed(self) -> ModelError:
        return ModelMismatchError(
            f"The embedding server at {self._host} now runs another model as {self._settings.model}. "
            "Put the old one back, or run `whyrank reindex` and restart whyrank."
        )


def _numbers(embedding: Any) -> Vectors:
    """Some servers send a list, whichever encoding was asked for."""
    if isinstance(embedding, str):
        return np.frombuffer(base64.b64decode(embedding), "<f4")
    return np.asarray(embedding, np.float32)
