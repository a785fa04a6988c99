"""What searches keep in memory between calls. Each piece is reloaded only when its revision in the catalog moves."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tantivy import Query

from whyrank.access import View
from whyrank.analysis.language import ENGLISH
from whyrank.analysis.query import Clause
from whyrank.filters import Condition
from whyrank.retrieval.fields import comparison_notes, exclusion_notes
from whyrank.stores.catalog import Db, State, integer_columns
from whyrank.stores.index import Index
from whyrank.stores.keywords import KeywordReader, any_id, either
from whyrank.stores.selection import all_of, in_view, meeting, readable
from whyrank.stores.spaces import Space, active_space, waiting_slots
from whyrank.stores.vector_copy import NO_VECTORS, Matrix

type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]

FEWEST_SELECTIONS_KEPT, MOST_SELECTIONS_KEPT, SELECTED_ROWS_KEPT = 8, 512, 12_000_000
SNAPSHOTS_KEPT = 3
"""A search whose transaction began just before a write must not make all the others load theirs again."""


class Statistics:
    """Of some passages alone, as one picture of the keyword index has them."""

    def __init__(self, reader: KeywordReader, among: Query | None) -> None:
        self.reader, self._among = reader, among
        self.languages = reader.languages_among(among) or [ENGLISH]
        self.clauses: dict[Clause, Any] = {}
        """As the keyword list weighed them. Counting a common word reads all of its passages."""

    @cached_property
    def mean_length(self) -> float:
        return self.reader.mean_length(self._among or Query.all_query())


class Ready(NamedTuple):
    """Those of a selection that have a vector."""

    rows: Integers
    slots: Integers


@dataclass(frozen=True)
class Selection:
    """The passages of some sources or documents, in the form that each list needs."""

    mask: Flags
    """By row of `Passages`."""
    by: str
    ids: Sequence[int]
    is_owners: bool
    further_passages: Sequence[int] = ()
    _statistics: list[Statistics] = field(default_factory=list, init=False)
    _ready: list[tuple[Flags, Ready]] = field(default_factory=list, init=False)

    def ready(self, is_ready: Flags, slots: Integers) -> Ready:
        known = next((known for flags, known in self._ready if flags is is_ready), None)
        if known is None:
            rows = self.rows if is_ready.all() else self.rows[is_ready[self.rows]]
            self._ready[:] = [(is_ready, known := Ready(rows, slots if len(rows) == len(slots) else slots[rows]))]
        return known

    def statistics(self, reader: KeywordReader) -> Statistics:
        known = next((known for known in self._statistics if known.reader is reader), None)
        self._statistics[:] = [known := known or Statistics(reader, self.keyword_filter)]
        return known

    @cached_property
    def rows(self) -> Integers:
        return np.flatnonzero(self.mask)

    @cached_property
    def keyword_filter(self) -> Query | None:
        # The keyword index may lead the catalog, and already hold what a reader must not count.
        if len(self.rows) == len(self.mask) and self.is_owners:
            return None
        named = any_id(self.by, self.ids)
        return either(named, any_id("passage", self.further_passages)) if self.further_passages else named


@dataclass(frozen=True)
class Passages:
    """A row for each passage in the catalog, in order of id."""

    ids: Integers
    documents: Integers
    sources: Integers
    slots: Integers
    _selections: dict[object, Selection] = field(default_factory=dict)
    _filter_notes: dict[object, list[str]] = field(default_factory=dict)

    def rows_of(self, ids: Sequence[int] | Integers) -> Integers:
        """The ids must be present."""
        return self.ids.searchsorted(np.asarray(ids, np.int64))

    def among(self, ids: Sequence[int] | Integers, selection: Selection) -> Flags:
        if not len(self.ids):
            return np.zeros(len(ids), bool)
        rows = np.minimum(self.rows_of(ids), len(self.ids) - 1)
        return np.asarray((self.ids[rows] == ids) & selection.mask[rows])

    def without(self, selection: Selection, documents: Collection[int]) -> Selection:
        """The keyword filter stays as it is, since each of that list's hits is checked against the mask."""
        return replace(selection, mask=selection.mask & ~np.isin(self.documents, list(documents)))

    def widened(self, selection: Selection, passages: Sequence[int]) -> Selection:
        mask = selection.mask.copy()
        mask[self.rows_of(passages)] = True
        return Selection(mask, selection.by, selection.ids, selection.is_owners, passages)

    def filter_notes(self, db: Db, view: View, conditions: tuple[Condition, ...]) -> list[str]:
        """A filter passes over values that it cannot compare, or leaves out nothing, and the caller must know."""
        notes = []
        for condition in conditions:
            if condition.needs_comparable_values and condition.field != "modified":
                notes += self._notes_of(comparison_notes, db, view, condition.field, condition.kind)
            elif condition.field == "path" and condition.operator.startswith("!"):
                notes += self._notes_of(exclusion_notes, db, view, condition)
        return list(dict.fromkeys(notes))

    def _notes_of(self, find: Callable[..., list[str]], db: Db, view: View, *about: object) -> list[str]:
        if (notes := self._filter_notes.get(key := (view.rights, *about))) is None:
            if len(self._filter_notes) >= MOST_SELECTIONS_KEPT:
                self._filter_notes.clear()
            notes = self._filter_notes[key] = find(db, view, *about)
        return notes

    def select(self, db: Db, view: View, conditions: tuple[Condition, ...] = ()) -> Selection:
        if selection := self._selections.get(key := (view.rights, conditions)):
            return selection
        is_owners = view.caller.is_owner
        if view.is_whole_sources and not conditions and is_owners:
            selection = Selection(np.isin(self.sources, view.sources), "source", view.sources, is_owners)
        elif view.is_whole_sources and not conditions:
            wanted = readable(view)
            (documents,) = integer_columns(db, ["id"], f"documents AS d WHERE {wanted.text}", wanted.parameters)
            selection = Selection(np.isin(self.documents, documents), "audience", view.readable, is_owners)
        else:
            wanted = all_of([in_view(view), meeting(conditions, view.prefixes)])
            (documents,) = integer_columns(db, ["id"], f"documents AS d WHERE {wanted.text}", wanted.parameters)
            selection = Selection(np.isin(self.documents, documents), "document", documents.tolist(), is_owners)
        fitting = SELECTED_ROWS_KEPT // max(1, len(self.ids))
        if len(self._selections) >= min(max(fitting, FEWEST_SELECTIONS_KEPT), MOST_SELECTIONS_KEPT):
            self._selections.clear()
        self._selections[key] = selection
        return selection


@dataclass(frozen=True)
class Snapshot:
    state: State
    passages: Passages
    keywords: KeywordReader
    space: Space
    has_vector: Flags
    """By row of `passages`."""
    matrix: Matrix

    @cached_property
    def is_ready(self) -> Flags:
        """The same as `has_vector`, unless the copy was cut short."""
        return self.has_vector & (self.passages.slots < self.matrix.slots)

    @cached_property
    def lacks_stored_vectors(self) -> bool:
        return not np.array_equal(self.is_ready, self.has_vector)

    def ready(self, selection: Selection) -> Ready:
        return selection.ready(self.is_ready, self.passages.slots)


class Snapshots:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._recent = deque[Snapshot](maxlen=SNAPSHOTS_KEPT)
        self._lock = threading.Lock()

    def of(self, db: Db, state: State) -> Snapshot:
        """The snapshot that agrees with the transaction in which `state` was read."""
        with self._lock:
            if known := next((snapshot for snapshot in self._recent if snapshot.state == state), None):
                return known
            earlier = [each for each in self._recent if each.state.document_revision <= state.document_revision]
            last = max(reversed(earlier), key=lambda snapshot: snapshot.state.document_revision, default=None)
            passages = _passages(db, state, last)
            # The keyword commit precedes its revision, so a queue that is not empty may already have been applied.
            is_same = last and last.state.keyword_revision == state.keyword_revision and not state.has_queued_keywords
            keywords = last.keywords if last and is_same else self._index.keywords.reader()
            space = active_space(db)
            has_vector = ~np.isin(passages.slots, waiting_slots(db, space.id))
            matrix = self._index.vector_copy(space).matrix() if space.model else NO_VECTORS
            self._recent.append(Snapshot(state, passages, keywords, space, has_vector, matrix))
            return self._recent[-1]


def _passages(db: Db, state: State, last: Snapshot | None) -> Passages:
    if last and last.state.document_revision == state.document_revision:
        return last.passages
    kept = np.empty((4, 0), np.int64)
    if last:
        kept = np.stack([last.passages.ids, last.passages.documents, last.passages.sources, last.passages.slots])
        if last.state.removal_revision != state.removal_revision:
            kept = kept[:, np.isin(kept[0], integer_columns(db, ["id"], "passages")[0])]
    # A first load reads the narrow index; later ones read only the table's new rows.
    where = f"passages WHERE id > {kept[0, -1]}" if kept.size else "passages INDEXED BY passages_by_slot"
    added = np.stack(integer_columns(db, ["id", "document", "source", "slot"], where))
    ids, documents, sources, slots = np.ascontiguousarray(np.hstack([kept, added[:, np.argsort(added[0])]]))
    return Passages(ids, documents, sources, slots)
