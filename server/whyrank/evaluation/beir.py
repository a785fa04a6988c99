"""A folder in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from whyrank.access import OWNER, Part
from whyrank.arguments import InlineDocument, parse
from whyrank.errors import InvalidInputError, choices
from whyrank.indexing.writer import writing
from whyrank.records import Progress
from whyrank.stores.index import Index
from whyrank.stores.jobs import Report
from whyrank.sync.inline import put_documents
from whyrank.sync.registry import Registry

CORPUS_FILE = "corpus.jsonl"
SOURCE_PREFIX = "beir-"
CORPUS_UNUSED = "The index's own documents were searched, not corpus.jsonl. For that, give an empty --index or none."
DOCUMENTS_A_BATCH = 2000


def judgment_files(folder: Path, split: str | None) -> tuple[Path, Path]:
    """The qrels and the queries. Without a `split`, `test`, or the only one."""
    splits = {file.stem: file for file in folder.glob("qrels/*.tsv")}
    if not splits:
        raise InvalidInputError(
            f"{folder} is not a BEIR folder: it has no qrels/test.tsv. Give a file of judgments, and the folder "
            "to search with --in."
        )
    split = split or (next(iter(splits)) if len(splits) == 1 else "test")
    if split not in splits:
        raise InvalidInputError(f"{folder} has no split {split!r}. Give --split one of: {choices(splits)}.")
    return splits[split], folder / "queries.jsonl"


def has_corpus(folder: Path) -> bool:
    return (folder / CORPUS_FILE).is_file()


def index_corpus(index: Index, registry: Registry, folder: Path, progress: Progress) -> Part | None:
    """Make a source equal to the folder's corpus. None if it has none, or the index holds the user's documents."""
    if not has_corpus(folder):
        return None
    file, name = folder / CORPUS_FILE, SOURCE_PREFIX + re.sub(r"[^\w.-]", "-", folder.name)[:90]
    with index.catalog.read() as db:
        others = db.execute(
            "SELECT 1 FROM documents AS d JOIN sources AS s ON s.id = d.source WHERE name NOT GLOB ?",
            (SOURCE_PREFIX + "*",),
        )
        if others.fetchone():
            return None
    ids: set[str] = set()
    for document in _documents(file):  # All of it is checked before any is stored.
        if document.id in ids:
            raise InvalidInputError(f"{file} has the id {document.id!r} twice. Give each document an id of its own.")
        ids.add(document.id)
    if not ids:
        raise InvalidInputError(f"{file} holds no documents.")
    documents = _documents(file)
    for done in range(0, len(ids), DOCUMENTS_A_BATCH):
        progress("reading", done, len(ids))
        source = put_documents(
            index, registry, OWNER, name, list(islice(documents, DOCUMENTS_A_BATCH)), Report()
        ).source
    with writing(index) as batch:
        stored = batch.db.execute("SELECT id, key FROM documents WHERE source = ?", (source,))
        batch.remove([id_ for id_, key in stored if key not in ids])
    return Part(source)


def _documents(file: Path) -> Iterator[InlineDocument]:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    row = json.loads(line)
                    yield parse(
                        InlineDocument, {"id": row["_id"], "text": row["text"], "title": row.get("title")}, "key"
                    )
            except (ValueError, KeyError, TypeError, RecursionError, InvalidInputError) as error:
                raise InvalidInputError(
                    f"{file}, line {number}: it must be a JSON object with _id and text ({error})."
                ) from error
