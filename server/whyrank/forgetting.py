"""From what a caller names to what they may have forgotten."""

from collections.abc import Mapping

from whyrank.access import Caller, Part, View
from whyrank.arguments import ForgetArguments
from whyrank.errors import InvalidInputError, NotFoundError, choices
from whyrank.indexing.erasure import erase_if_owed
from whyrank.records import Source
from whyrank.replies import ForgetReply
from whyrank.retrieval.lookup import only_sources, require_document
from whyrank.stores.index import Index
from whyrank.stores.sources import all_sources
from whyrank.sync.folders import Sources
from whyrank.sync.forget import REMEDY, forget_document, forget_source
from whyrank.sync.registry import Registry


def forget(index: Index, registry: Registry, caller: Caller, arguments: ForgetArguments) -> ForgetReply:
    caller.check_may_write()
    try:
        return _forget(index, registry, caller, arguments)
    except NotFoundError as error:  # As when one that was cut short is asked for again.
        if erase_if_owed(index) or not caller.is_owner:
            raise
        raise NotFoundError(f"{error} The traces of an earlier forget are not yet erased. {REMEDY}") from None


def _forget(index: Index, registry: Registry, caller: Caller, arguments: ForgetArguments) -> ForgetReply:
    """The owner must name a writer's source in full, since their own may have the same name."""
    if arguments.id is None and arguments.source is None:
        raise InvalidInputError("Name what to forget: a document's id, or a source.")
    with index.catalog.read() as db:
        sources, stored = registry.current(db)[0], all_sources(db)
        view = _in_reach(registry.view(db, caller), sources, stored, not (arguments.id or registry.paths))
        try:
            document = require_document(db, view, arguments.id, arguments.source)[0] if arguments.id else None
            named = only_sources(db, view, [arguments.source] if arguments.source else [])
        except NotFoundError as error:
            raise NotFoundError(f"{error}{'' if caller.is_owner else ' You may forget only your own.'}") from None
    found = [stored[id_] for id_ in ([document["source"]] if document else named.sources)]
    meant = [source for source in found if source.writer == caller.writer or source.full_name == arguments.source]
    if not meant:
        listed = choices(source.full_name for source in found)
        raise InvalidInputError(f"That belongs to a writer. To forget it, give its source's full name: {listed}.")
    if document:
        return forget_document(index, meant[0], document["key"])
    return forget_source(index, sources, meant, named.scope)


def _in_reach(view: View, sources: Sources, stored: Mapping[int, Source], with_unconfigured: bool) -> View:
    if not view.caller.is_owner:
        return view.within(part for part in view.scope if stored[part.source].writer == view.caller.writer)
    return view.within([*view.scope, *(Part(id_) for id_ in stored if with_unconfigured and id_ not in sources.by_id)])
