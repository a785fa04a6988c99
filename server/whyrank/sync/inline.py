"""Documents that are passed in, rather than pulled from a source."""

import time
from collections import Counter
from collections.abc import Sequence

from whyrank.access import Caller, Part
from whyrank.arguments import InlineDocument
from whyrank.errors import InvalidInputError, choices
from whyrank.filetypes import inline_format
from whyrank.indexing.preparation import Prepared, cleaned, prepare
from whyrank.indexing.writer import passage_tokens, writing
from whyrank.records import Document, Skipped
from whyrank.stores.index import Index
from whyrank.stores.jobs import Report
from whyrank.sync.registry import Registry


def put_documents(
    index: Index,
    registry: Registry,
    caller: Caller,
    source_name: str,
    documents: Sequence[InlineDocument],
    report: Report,
) -> Part:
    """All of them or none, and stored by the time this returns."""
    if repeated := [id_ for id_, times in Counter(document.id for document in documents).items() if times > 1]:
        raise InvalidInputError(f"Several documents have the id {choices(repeated)}. Give each an id of its own.")
    with index.catalog.write() as db:
        source = registry.inline_source(db, source_name, caller)
    size, ready = passage_tokens(index), list[Prepared]()
    for given in documents:
        readers = None if given.readers is None else tuple(given.readers)
        document = Document(
            given.id, given.text, given.title, given.url, None, given.metadata, readers, inline_format(given.id)
        )
        prepared = prepare(source, cleaned(document), size)
        if isinstance(prepared, Skipped):
            report.skip(prepared)
        else:
            ready.append(prepared)
    emptied = {document.id for document in documents} - {prepared.document.id for prepared in ready}
    with writing(index, time.time()) as batch:
        source = registry.inline_source(batch.db, source_name, caller)  # It may have been forgotten meanwhile.
        outcomes = [batch.put(source.id, prepared) for prepared in ready]
        # The same id replaces the document, so the old text must not go on being found.
        replaced = "SELECT id FROM documents WHERE source = ? AND key = ?"
        removed = batch.remove(id_ for key in emptied for (id_,) in batch.db.execute(replaced, (source.id, key)))
    report.count(outcomes)
    report.removed += removed
    return Part(source.id, documents[0].id if len(documents) == 1 else "")
