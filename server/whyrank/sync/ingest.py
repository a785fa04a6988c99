"""From what an ingest names to the parts that its job syncs."""

from whyrank.access import Caller, Part, Scope, View
from whyrank.arguments import IngestArguments
from whyrank.errors import InvalidInputError, NotAllowedError
from whyrank.stores.index import Index
from whyrank.sync.inline import put_documents
from whyrank.sync.options import SyncOptions
from whyrank.sync.registry import Registry
from whyrank.sync.targets import bring_back, pages_to_add, parts_for_paths


def check_ingest(caller: Caller, arguments: IngestArguments, exclude: tuple[str, ...], may_add_paths: bool) -> None:
    caller.check_may_write()
    if not caller.is_owner and (names_nothing(arguments) or arguments.paths or arguments.urls or arguments.sync):
        raise NotAllowedError("You may ingest only `documents`. The server's files and sources are its owner's.")
    if exclude and not (may_add_paths and arguments.paths):
        raise InvalidInputError("Exclude patterns apply to paths that ingest adds. Name the folder with them.")
    if "source" in arguments.model_fields_set and not arguments.documents and (arguments.paths or arguments.urls):
        raise InvalidInputError("`source` says where `documents` go. A folder's source is named after the folder.")
    if arguments.ids and len(arguments.sync) != 1:
        raise InvalidInputError("`ids` needs the one source that they belong to, in `sync`.")


def names_nothing(arguments: IngestArguments) -> bool:
    return not (arguments.paths or arguments.urls or arguments.sync or "documents" in arguments.model_fields_set)


def parts_to_ingest(
    index: Index,
    registry: Registry,
    arguments: IngestArguments,
    named: View,
    exclude: tuple[str, ...],
    options: SyncOptions,
    *,
    confined: bool,
) -> Scope:
    """`named` holds the sources of `sync`, or all. Inline documents are stored here and now."""
    options.urls = pages_to_add(registry, arguments.urls, confined=confined)
    parts = list(named.indexed.scope) if arguments.sync or names_nothing(arguments) else []
    if arguments.sync and len(parts) < len(named.scope):
        raise InvalidInputError(
            "A source in `sync` is only asked live, so it has nothing to sync. Name it in a search."
        )
    if names_nothing(arguments) and options.confirm_deletions and not registry.paths:
        parts += registry.withholding()
    if arguments.ids:
        bring_back(index, parts[0].source, arguments.ids)
        options.lists = True
    if arguments.paths:
        parts += parts_for_paths(index, registry, arguments.paths, exclude, confined=confined)
    if options.urls:
        source = registry.url_source()
        bring_back(index, source.id, options.urls)
        parts += [Part(source.id, url) for url in options.urls]
    if arguments.documents:
        parts.append(
            put_documents(index, registry, named.caller, arguments.source, arguments.documents, options.report)
        )
    return tuple(parts)
