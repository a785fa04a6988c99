"""Which model goes with an index's vectors."""

import threading
from contextlib import suppress

import numpy as np

from whyrank.config import Config
from whyrank.errors import ClosedError, ModelError, ModelMismatchError
from whyrank.model_server import SERVED
from whyrank.models.embedder import Embedder
from whyrank.models.loading import ConnectingModel, LoadingModel
from whyrank.models.spec import DEFAULT_MODEL, SAME_VECTOR, SPEC_FILE, canonical_name, prepared_folder
from whyrank.stores.catalog import bump
from whyrank.stores.index import Index
from whyrank.stores.spaces import Space, active_space, find_space


class Models:
    """Holds one model at a time, and follows the index when another process reindexes it."""

    def __init__(self, index: Index, requested: str | None, config: Config) -> None:
        self._index, self.config = index, config
        self.requested = None if requested is None else canonical_name(requested)
        self.downloads_outlive_us = False
        self._loading: LoadingModel | None = None
        self._matched: object = None
        self._lock = threading.Lock()
        self.may_stall = threading.Event()
        """Cleared while a server's first replies are more urgent than its model."""
        self.may_stall.set()

    def check_requested(self) -> None:
        with self._index.catalog.read() as db:
            stored = active_space(db).model
        if stored and self.requested and stored != self.requested:
            raise ModelMismatchError(
                f"The index holds vectors of {stored}, not of {self.requested}. Leave the model out to keep them, "
                f"or run `whyrank reindex --model {self.requested}` on this index to change over."
            )

    def name_for(self, space: Space) -> str:
        return space.model or self.requested or DEFAULT_MODEL

    def start(self, name: str) -> LoadingModel:
        with self._lock:
            if self._index.closing.is_set():
                raise ClosedError("This engine is closed.")
            if not self._loading or self._loading.name != name or self._loading.is_due_for_retry:
                if self._loading:
                    self._loading.close()
                if name.startswith(SERVED):
                    self._loading = ConnectingModel(name, self.config.model_server, self.config.deadline)
                else:
                    self._loading = LoadingModel(name, outlives_us=self.downloads_outlive_us, may_stall=self.may_stall)
            return self._loading

    def start_active(self) -> None:
        with self._index.catalog.read() as db:
            name = self.name_for(active_space(db))
        self.start(name)

    def let_stall_after(self, seconds: float) -> None:
        timer = threading.Timer(seconds, self.may_stall.set)
        timer.daemon = True
        timer.start()

    def embedder(self, space: Space, timeout: float | None) -> Embedder | None:
        """The space's model, or None if it is not ready in time. The first to load is remembered."""
        loading = self.start(self.name_for(space))
        embedder = loading.get(timeout)
        if embedder is None:
            return None
        if space.model is None:
            space = self._remember(space, embedder)
            if space.model != embedder.spec.name:  # Another process came first.
                return self.embedder(space, timeout)
        if self._matched != (match := (space.probe, loading)):
            if not made_by(space, embedder):
                raise ModelMismatchError(
                    f"The model {space.model} has changed since it made this index's vectors. Run `whyrank reindex`."
                )
            self._matched = match
        return embedder

    def for_a_query(self, space: Space, timeout: float | None) -> Embedder | None:
        """The same, but an embedding server is never awaited past the deadline."""
        if timeout is not None or not self.name_for(space).startswith(SERVED):
            return self.embedder(space, timeout)
        if embedder := self.embedder(space, seconds := self.config.deadline):
            return embedder
        raise ModelError(f"The embedding server did not answer within {seconds:g} s. It is still being awaited.")

    def is_prepared(self) -> bool:
        """Whether the index's model can be loaded without a download or an export."""
        with self._index.catalog.read() as db:
            name = self.name_for(active_space(db))
        return name.startswith(SERVED) or (prepared_folder(name) / SPEC_FILE).exists()

    @property
    def is_at_hand(self) -> bool:
        loading = self._loading
        return loading is not None and loading.is_loaded and not loading.name.startswith(SERVED)

    @property
    def is_held_back(self) -> bool:
        return bool(self._loading and self._loading.is_held_back)

    def rest(self) -> None:
        with suppress(ModelError):
            if self._loading and (embedder := self._loading.get(0)):
                embedder.runtime.rest()

    def problems(self) -> list[str]:
        try:
            if self._loading:
                self._loading.get(0)
        except ModelError as error:
            return [str(error)]
        return []

    def close(self) -> None:
        with self._lock:
            if self._loading:
                self._loading.close()
            self._loading = None

    def _remember(self, space: Space, embedder: Embedder) -> Space:
        with self._index.catalog.write() as db:
            db.execute(
                "UPDATE spaces SET model = ?, probe = ? WHERE id = ? AND model IS NULL",
                (embedder.spec.name, probe_of(embedder), space.id),
            )
            bump(db, "vector")
            return find_space(db, space.id) or active_space(db)


def probe_of(embedder: Embedder) -> bytes:
    return np.asarray(embedder.spec.probe, np.float32).tobytes()


def made_by(space: Space, embedder: Embedder) -> bool:
    stored = np.frombuffer(space.probe or b"", np.float32)
    return len(stored) == len(embedder.spec.probe) and bool(stored @ np.asarray(embedder.spec.probe) >= SAME_VECTOR)
