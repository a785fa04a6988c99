"""Working off the vector queue on a cluster. Each task's vectors are stored as they come, so a failure loses little."""

from whyrank.access import Scope
from whyrank.cluster.connection import Cluster
from whyrank.cluster.embedder import ClusterEmbedder
from whyrank.errors import ClosedError
from whyrank.indexing.backlog import POLL_SECONDS
from whyrank.indexing.models import Models
from whyrank.indexing.preparation import text_to_embed
from whyrank.indexing.rounds import waiting_texts
from whyrank.indexing.vectors import erase_unused_vectors, keep_up, store_vectors
from whyrank.model_server import SERVED
from whyrank.records import Progress
from whyrank.stores.index import Index
from whyrank.stores.spaces import active_space, count_queued

TEXTS_A_ROUND = 200_000
"""They are held in memory, and each round starts its actors anew."""


def embed_on(cluster: Cluster, index: Index, models: Models, scope: Scope, progress: Progress) -> None:
    """The model of an embedding server is left to the backlog."""
    embedder, done = None, 0
    while not index.closing.is_set():
        with index.catalog.read() as db:
            space = active_space(db)
            rows, left = waiting_texts(db, space, scope, TEXTS_A_ROUND), count_queued(db, space.id, scope)
        if not rows or models.name_for(space).startswith(SERVED):
            erase_unused_vectors(index)
            return keep_up(index, space.id, is_idle=True)
        while not (local := models.embedder(space, POLL_SECONDS)):
            progress("model", 0, 0)
        if space.model is None:  # Read it as it was just remembered.
            continue
        if not embedder or embedder.spec != local.spec:
            embedder = ClusterEmbedder(cluster, local.spec)
        progress("embedding", done, total := done + left)
        for start, vectors in embedder.embed([text_to_embed(row["context"], row["text"]) for row in rows]):
            if index.closing.is_set():
                break
            some = rows[start : start + len(vectors)]
            store_vectors(index, space, [(row["slot"], row["digest"]) for row in some], vectors)
            keep_up(index, space.id, is_idle=False)
            progress("embedding", done := done + len(some), total)
    raise ClosedError("whyrank closed before the last vector was made.")
