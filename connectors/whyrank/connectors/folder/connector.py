"""A folder as a source: a document for each file, or for each row of an export."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from whyrank.access import Part
from whyrank.connectors.folder.exports import EXPORT_TYPES, read_export
from whyrank.connectors.folder.tree import Tree
from whyrank.connectors.paths import PathSettings
from whyrank.connectors.rows import RowSettings
from whyrank.errors import choices
from whyrank.filetypes import type_of
from whyrank.protocol import Checkpoint, Connector, Context, Entry, Found, LocalPath, Skipped, SourceError, unreadable
from whyrank.replies import counted

EVERYTHING = (Part(0),)


class FolderSettings(PathSettings, RowSettings):
    path: LocalPath

    @property
    def reads_rows(self) -> bool:
        return bool(self.model_fields_set & (RowSettings.model_fields.keys() - PathSettings.model_fields.keys()))

    def location(self) -> str:
        return self.path

    def fingerprint(self) -> str:
        """The globs are left out, since every listing applies them anew."""
        return RowSettings.fingerprint(self.model_copy(update={"path": "", "include": [], "exclude": []}))


class FolderConnector(Connector):
    Settings = FolderSettings
    rechecks = False  # Every sync lists it in full.
    settings: FolderSettings

    def __init__(
        self, settings: FolderSettings, context: Context, tree: Tree | None = None, parts: Sequence[Part] = ()
    ) -> None:
        super().__init__(settings, context)
        self.tree, self._parts = tree or Tree(Path(settings.path), settings.globs()), parts or EVERYTHING

    @staticmethod
    def of(settings: FolderSettings, context: Context, tree: Tree, parts: Sequence[Part]) -> FolderConnector:
        if settings.reads_rows:
            return ExportConnector(settings, context, tree.with_any_size(EXPORT_TYPES))
        return FolderConnector(settings, context, tree, parts)

    def listing(self) -> Iterator[Found | Checkpoint]:
        listed: dict[str, Entry | Skipped] = {}
        for item in (item for part in self._parts for item in self.tree.walk(part.prefix, part.exclusion)):
            if self.context.closing.is_set():
                raise SourceError("whyrank is closing.")
            if not isinstance(listed.get(item.id), Entry):  # One part may exclude what another holds.
                listed[item.id] = item
        return iter(listed.values())

    def read(self, id: str) -> Found:
        return self.tree.read(id)

    def check(self) -> str:
        listing = self.of(self.settings, self.context, self.tree, ()).listing()
        return f"It holds {counted(sum(not isinstance(item, Skipped | Checkpoint) for item in listing), 'document')}."


class ExportConnector(FolderConnector):
    """Its cursor stands for the state of all the files, so that an export that has not changed is not read."""

    changes_are_complete = True

    def listing(self) -> Iterator[Found | Checkpoint]:
        files, is_folder = list(super().listing()), self.tree.root.is_dir()
        if not is_folder and type_of(self.tree.root.name) not in EXPORT_TYPES:
            raise SourceError(f"The keys for rows need a file of one of these types: {choices(EXPORT_TYPES)}.")
        may_pass = False  # An error of the disk may be over by the next pull.
        for file in files:
            if not isinstance(file, Entry | Skipped) or type_of(file.id) not in EXPORT_TYPES:
                yield file
                continue
            if isinstance(file, Skipped):  # What holds for the file holds for its rows, whose ids lie under its own.
                yield replace(file, id=file.id.removesuffix("/") + "/" * is_folder)
                continue
            try:
                yield from read_export(self.tree.path_of(file.id), f"{file.id}/" * is_folder, self.settings)
            except (SourceError, OSError) as error:  # The rows that were not read must not pass for deleted.
                if not is_folder:
                    raise SourceError(f"{file.id}: {error}") from error
                yield unreadable(f"{file.id}/", error)
                may_pass |= isinstance(error, OSError)
        yield Checkpoint(None if may_pass else _state(files))

    def changes(self, cursor: str) -> Iterator[Checkpoint]:
        yield Checkpoint(cursor if cursor == _state(list(super().listing())) else None)


def _state(files: list[Found | Checkpoint]) -> str | None:
    if any(
        file.failed if isinstance(file, Skipped) else isinstance(file, Entry) and not file.version for file in files
    ):
        return None
    return hashlib.sha256(repr(files).encode()).hexdigest()
