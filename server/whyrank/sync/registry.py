"""Which sources exist, and which of them an engine sees."""

import os
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from whyrank.access import Caller, Part, Scope, View
from whyrank.config import Config, connector_class
from whyrank.connectors.folder import FolderConnector, FolderSettings, Tree
from whyrank.connectors.web import AddedPages
from whyrank.errors import InvalidInputError, choices
from whyrank.protocol import Connector
from whyrank.records import Source
from whyrank.settings import Settings
from whyrank.stores import sources as stored
from whyrank.stores.catalog import Db, State, read_state
from whyrank.stores.index import Index
from whyrank.stores.selection import view_of
from whyrank.sync.folders import Sources, globs_for, id_within, without_overlaps
from whyrank.sync.sharing import Sharing, fingerprint_of

MOST_SOURCES_A_WRITER = 100


class Registry:
    def __init__(
        self,
        index: Index,
        config: Config,
        paths: Sequence[Path],
        exclude: tuple[str, ...],
        *,
        readers: tuple[str, ...],
        whole_index: bool,
        is_replica: bool,
    ) -> None:
        self.sharing = Sharing(config, readers)
        self._index, self.config = index, config
        self.paths, self._whole_index = paths, whole_index
        self._excludes = [(path, globs_for(path, exclude)) for path in paths]
        self._tie = str(paths[0]) if paths else ""
        self._locations = {(name, wanted.location()) for name, wanted in config.sources.items()}
        self._fingerprints: dict[int, str] = {}
        self._cached: tuple[int, Sources, Scope] | None = None
        self._owners_view: tuple[Sources, View] | None = None
        self.is_replica = is_replica
        if is_replica:
            self._check_all_are_held()
            return
        self.add_configured()
        if not whole_index:
            self.register(paths)

    def current(self, db: Db | None = None, state: State | None = None) -> tuple[Sources, Scope]:
        """Worked out anew after any process changed the sources."""
        if db is None:
            with self._index.catalog.read() as db:
                return self.current(db)
        revision, cached = (state or read_state(db)).source_revision, self._cached
        if cached is None or cached[0] != revision:
            sources = self._sources(db)
            cached = self._cached = (revision, sources, self._scope(db, sources))
        return cached[1:]

    def view(self, db: Db, caller: Caller, state: State | None = None) -> View:
        sources, scope = self.current(db, state)
        if not caller.is_owner:
            return self._view(db, caller, sources, scope)
        known = self._owners_view
        if not known or known[0] is not sources or known[1].caller != caller:
            known = self._owners_view = sources, self._view(db, caller, sources, scope)
        return known[1]

    def scope(self) -> Scope:
        return self.current()[1]

    def folder_parts(self, *, only_unread: bool = False) -> list[Part]:
        sources, scope = self.current()
        folders = {source.id for source in sources.folders if not (only_unread and source.last_sync)}
        return [part for part in scope if part.source in folders]

    def withholding(self) -> list[Part]:
        """The sources out of view that have withheld deletions."""
        with self._index.catalog.read() as db:
            ids = {source for (source,) in db.execute("SELECT source FROM documents WHERE withheld")}
            sources, scope = self.current(db)
            added = stored.added_paths(db).items()
        unseen = (ids & {source.id for source in sources.folders}) - {part.source for part in scope}
        return [part for id_ in sorted(unseen) for part in sources.parts_at(sources.by_id[id_].path, added)]

    def register(self, paths: Iterable[Path]) -> None:
        """Make a source of each path that none covers."""
        if not (paths := [path for path in paths if not self._is_covered(self.current()[0], path)]):
            return
        with self._index.catalog.write() as db:
            for path in sorted(paths):
                if not self._is_covered(self._sources(db), path):
                    kind = "folder" if path.is_dir() else "file"
                    stored.add_source(db, _free_name(db, path.name or "root"), kind, "path", str(path))

    def add(self, paths: Sequence[Path], exclude: tuple[str, ...]) -> None:
        """Bring the paths into the view of engines that were given none. Earlier excludes stay unless replaced."""
        self.register(paths)
        with self._index.catalog.write() as db:
            for path in paths:
                sources, added = self._sources(db), stored.added_paths(db)
                owner = sources.owner_of(path)
                is_in_view = owner and any(
                    part.holds(owner.id, id_within(owner, path)) for part in self._default_scope(sources, added)
                )
                if exclude or not is_in_view:
                    stored.add_path(db, path, globs_for(path, exclude))

    def inline_source(self, db: Db, name: str, caller: Caller) -> Source:
        """The caller's own, made if it is new. It is tied to the first path, so that other projects do not see it."""
        sources = self._sources(db)
        seen = [sources.by_id[id_] for id_ in self._view(db, caller, sources, self._scope(db, sources)).sources]
        own = [source for source in seen if not source.is_synced and source.writer == caller.writer]
        for source in own:
            if source.name == name and (source.location == self._tie or source.writer):
                return source
        if any(source.name == name and source.is_synced for source in seen):
            raise InvalidInputError(
                f"The source {name} is synced, so documents cannot be put into it. "
                "Name another source, or leave it out."
            )
        if caller.writer and len(own) >= MOST_SOURCES_A_WRITER:
            raise InvalidInputError(f"You have {len(own)} sources, which is the most. Use one of them, or forget one.")
        source_id = stored.add_source(db, name, "inline", "inline", self._tie, caller.writer)
        return stored.all_sources(db, [source_id])[source_id]

    def url_source(self) -> Source:
        """For the pages that ingest adds. Made if it is new, and tied as inline documents are."""
        with self._index.catalog.write() as db:
            every = stored.all_sources(db).values()
            if own := next((s for s in every if s.origin == "url" and s.location == self._tie), None):
                return own
            source_id = stored.add_source(db, _free_name(db, "urls"), "urls", "url", self._tie)
            return stored.all_sources(db)[source_id]

    def settings(self, source: Source) -> Settings:
        if source.origin == "config":
            return self.config.sources[source.name]
        if source.is_folder:
            return FolderSettings.model_construct(path=source.location)
        return (AddedPages.Settings if source.origin == "url" else Settings).model_construct()

    def connector_class(self, source: Source) -> type[Connector]:
        """The source must be a synced one."""
        if source.is_folder:
            return FolderConnector
        return AddedPages if source.origin == "url" else connector_class(source.type)

    def is_asked_live(self, source: Source, named: Sequence[str], caller: Caller) -> bool:
        """A query goes to a third party only if the config or the search says so, and never for a stranger to it."""
        has_own_search = source.is_remote and self.connector_class(source).can("search")
        is_wanted = has_own_search and (self.settings(source).live or source.name in named)
        return is_wanted and caller.is_among(self.sharing.readers([source]).get(source.id, ()))

    def can_recheck(self, source: Source) -> bool:
        kind = self.connector_class(source)
        return kind.rechecks and (kind.can("read") or kind.can("read_many"))

    def fingerprint(self, source: Source) -> str:
        """Kept, since the scheduler asks on every tick."""
        if source.id not in self._fingerprints:
            self._fingerprints[source.id] = fingerprint_of(self.settings(source))
        return self._fingerprints[source.id]

    def is_superseded(self, source: Source) -> bool:
        """Whether a newer config has read it. Reading it our way again could undo that config's `readers_column`."""
        is_foreign = source.origin == "config" and source.fingerprint not in ("", self.fingerprint(source))
        return is_foreign and self.config.is_outdated()

    def tree(self, source: Source, sources: Sources) -> Tree:
        reserved = {
            id_within(source, inner.path): f"belongs to the source {inner.name}"
            for inner in sources.inside(source.path)
            if inner.origin == "config" and inner.path != source.path
        }
        settings = self.settings(source)
        assert isinstance(settings, FolderSettings)
        return Tree(source.path, settings.globs(), reserved, source.type == "file")

    def _check_all_are_held(self) -> None:
        """A replica that lacked one would answer without it, and say nothing."""
        sources = self.current()[0]
        held = {source.name for source in sources.by_id.values() if source.origin == "config"}
        missing = [str(path) for path in self.paths if not sources.owner_of(path)]
        if missing := missing if self.paths else [name for name in self.config.sources if name not in held]:
            raise InvalidInputError(
                f"The snapshot does not hold {choices(missing)}. Give the paths and the config that it was made with."
            )

    def _view(self, db: Db, caller: Caller, sources: Sources, scope: Scope) -> View:
        shared = {} if caller.is_owner else self.sharing.readers(sources.by_id.values())
        return view_of(db, caller, sources.by_id, scope, shared)

    def _is_covered(self, sources: Sources, path: Path) -> bool:
        """A path that its folder leaves out, such as an ignored one, becomes a source of its own when named."""
        owner = sources.owner_of(path)
        if owner is None:
            return False
        return not os.path.lexists(path) or self.tree(owner, sources).covers(id_within(owner, path))

    def _sources(self, db: Db) -> Sources:
        every = stored.all_sources(db).values()
        return Sources({s.id: s for s in every if s.origin != "config" or (s.name, s.location) in self._locations})

    def _scope(self, db: Db, sources: Sources) -> Scope:
        if self.paths:
            excludes = [*stored.added_paths(db).items(), *self._excludes]
            parts = [part for path in self.paths for part in sources.parts_at(path, excludes)]
            ties = {str(path) for path in self.paths}
            parts += [Part(s.id) for s in sources.by_id.values() if s.is_tied and s.location in ties]
            return without_overlaps(parts)
        if self._whole_index:
            return tuple(map(self._whole, sources.by_id.values()))
        return self._default_scope(sources, stored.added_paths(db))

    def _whole(self, source: Source) -> Part:
        return Part(source.id, is_live=source.is_remote and not self.connector_class(source).can("listing"))

    def _default_scope(self, sources: Sources, added: dict[Path, tuple[str, ...]]) -> Scope:
        parts = [self._whole(s) for s in sources.by_id.values() if s.origin == "config" or not s.location]
        return without_overlaps(parts + [part for path in added for part in sources.parts_at(path, added.items())])

    def add_configured(self) -> None:
        """A configured source is its name and its address, so another config's namesake is another source."""

        def stored_as(db: Db, name: str) -> Source | None:
            return next((s for s in self._sources(db).by_id.values() if s.origin == "config" and s.name == name), None)

        for name, wanted in self.config.sources.items():
            with self._index.catalog.read() as db:
                if stored_as(db, name):
                    continue
            with self._index.catalog.write() as db:
                for namesake in stored.all_sources(db).values():
                    if namesake.name == name and namesake.origin in ("path", "url"):
                        stored.change_source(db, namesake.id, name=_free_name(db, name))
                if not stored_as(db, name):
                    stored.add_source(db, name, wanted.type, "config", wanted.location())


def _free_name(db: Db, wanted: str) -> str:
    taken = {source.name for source in stored.all_sources(db).values() if not source.writer} | {"inline"}
    return next(name for n in count(1) if (name := wanted if n == 1 else f"{wanted}-{n}") not in taken)
