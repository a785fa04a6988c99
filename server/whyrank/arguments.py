"""The arguments of each operation: one definition for the tools, the command line and the Python API."""

from collections.abc import Callable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError
from pydantic_core import from_json, to_json

from whyrank.access import check_reader
from whyrank.durations import parse_duration
from whyrank.errors import InvalidInputError, choices
from whyrank.fields import LONGEST_NAME, LONGEST_VALUE, MOST_FIELDS
from whyrank.filters import OPERATOR_CHARACTERS, Value

LONGEST_QUERY = 20_000
LONGEST_INLINE_TEXT = 32_000_000
MOST_DOCUMENTS_A_CALL = 10_000
LARGEST_METADATA = 30_000
MOST_TOKENS = 20_000
TOKENS_A_HIT = 265
"""Unless a budget is given. An agent pays for every search, and fetches what it wants to read on."""
PASSAGE_TOKENS = range(64, 2049)
MOST_PROBLEMS_LISTED = 3


def as_list(value: object) -> object:
    if isinstance(value, str) and value.startswith('["'):  # Some hosts send a list as its JSON.
        return from_json(value)
    return [value] if isinstance(value, str | PathLike) else value


def _as_text(value: object) -> object:
    return fspath(value) if isinstance(value, PathLike) else value


def _has_words(query: str) -> str:
    if not query.strip():
        raise InvalidInputError("The query is empty. Give a question or a few words to look for.")
    return query


def _checked_by(check: Callable[[str], object]) -> AfterValidator:
    """As a ValueError, the problem is reported with the name of the argument or key."""

    def checked(text: str) -> str:
        try:
            check(text)
        except InvalidInputError as error:
            raise ValueError(str(error)) from error
        return text

    return AfterValidator(checked)


def _usable_as_fields(metadata: dict[str, Any]) -> dict[str, Any]:
    if len(to_json(metadata)) > LARGEST_METADATA:
        raise InvalidInputError(
            f"A document's metadata is over {LARGEST_METADATA:,} bytes. Put long values in its text."
        )
    for name in metadata:
        if name != name.strip() or not name.isprintable() or any(sign in name for sign in OPERATOR_CHARACTERS):
            raise InvalidInputError(
                f"The metadata key {name!r} could not be used in a filter. "
                f"Rename it without {' '.join(OPERATOR_CHARACTERS)} and without spaces at its ends."
            )
    if (modified := metadata.get("modified")) is not None and Value.of(str(modified)).instant is None:
        raise InvalidInputError(f"The metadata value modified={modified!r} must be a date such as 2026-10-01.")
    return metadata


def _is_bare_name(name: str) -> str:
    if name.startswith(("user:", "group:")):
        raise ValueError(f"Write the name alone, as {name.partition(':')[2]}")
    if "," in name or name != name.strip() or not name.isprintable():
        raise ValueError("Give one name at a time, with no comma, control code or space around it")
    return name


Principal = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_is_bare_name)]
Name = Annotated[str, Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
Names = Annotated[list[Name], Field(max_length=500), BeforeValidator(as_list)]
Readers = Annotated[list[Annotated[Name, _checked_by(check_reader)]], BeforeValidator(as_list)]
Duration = Annotated[str, Field(max_length=40), _checked_by(parse_duration)]
FieldName = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
FieldValue = Annotated[str, Field(max_length=LONGEST_VALUE)] | bool | int | FiniteFloat
TokenBudget = Annotated[int, Field(ge=100, le=MOST_TOKENS)]


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


class SearchArguments(Arguments):
    query: Annotated[str, Field(max_length=LONGEST_QUERY), AfterValidator(_has_words)] = Field(
        description="A question, keywords or an identifier. Never syntax. Double-quoted words also count as a phrase."
    )
    limit: int = Field(5, ge=1, le=100, description="Most hits to return.")
    mode: Literal["hybrid", "keyword", "vector"] = Field(
        "hybrid", description="keyword matches words, vector matches meaning, hybrid fuses both."
    )
    fusion: Literal["auto", "rrf", "convex"] = Field(
        "auto", description="How hybrid fuses: by each list's evidence (auto), by rank (rrf) or min-max (convex)."
    )
    alpha: float | None = Field(None, ge=0, le=1, description="Weight of the vector list; keywords get the rest.")
    rrf_k: int = Field(60, ge=0, le=10_000, description="The constant k of rrf.")
    rerank: bool | None = Field(
        None, description="Have a cross-encoder reread the best 20 passages. Slower; for a hard question."
    )
    sources: Names = Field([], description="Search only these sources, by name. One marked live is then asked too.")
    where: Names = Field(
        [],
        description="Filters such as type=md, priority>=2, modified>2026-10-01, path~docs/** or path!~tests/**. "
        "All must hold, but several = on one field mean any of them.",
    )
    max_age: Duration | None = Field(
        None, description="Such as 0s or 5m: sources synced longer ago are asked again, and the hits confirmed."
    )
    per_document: int = Field(2, ge=1, le=100, description="Most passages from one document.")
    max_tokens: TokenBudget = Field(
        2000, description="Budget for the whole reply. Text shrinks before hits go. Left out, few hits get less."
    )

    @property
    def budget(self) -> int:
        if "max_tokens" in self.model_fields_set:
            return self.max_tokens
        return min(self.max_tokens, TOKENS_A_HIT * max(self.limit, 5))


class ExplainArguments(SearchArguments):
    target: Name | None = Field(
        None, description="A passage id, document id, path or URL that you expected among the results."
    )
    source: Name | None = Field(None, description="The target's source, if its id fits several documents.")


class InlineDocument(Arguments):
    id: Name = Field(description="Your name for it. The same id replaces the document.")
    text: str = Field(max_length=LONGEST_INLINE_TEXT, description="Plain text, Markdown or code.")
    title: str | None = Field(None, max_length=2000)
    url: str | None = Field(None, max_length=2000)
    metadata: Annotated[dict[FieldName, FieldValue | list[FieldValue] | None], AfterValidator(_usable_as_fields)] = (
        Field(
            {}, max_length=MOST_FIELDS, description="Fields for `where`: strings, numbers, booleans or lists of them."
        )
    )
    readers: Readers | None = Field(None, description="Who else may read it: everyone, user:NAME or group:NAME.")


class InlineArguments(Arguments):
    documents: list[InlineDocument] = Field([], max_length=MOST_DOCUMENTS_A_CALL, description="Texts to store.")
    source: str = Field(
        "inline",
        max_length=100,
        pattern=r"^\w[\w .-]*$",
        examples=["notes"],
        description="The source that `documents` go into.",
    )
    wait: float = Field(45, ge=0, le=3600, description="Seconds to wait before returning a job that is still running.")


class IngestArguments(InlineArguments):
    paths: Names = Field([], description="Files or folders to read now.")
    urls: Names = Field([], description="Web pages or files to fetch, on hosts that the config allows.")
    sync: Names = Field([], description="Names of sources to bring up to date.")
    ids: Names = Field([], description="With one source in `sync`: forgotten or skipped documents to read again.")


class FetchArguments(Arguments):
    id: Name = Field(description="A hit's `id`, for the passage with its surroundings, or its `document`.")
    source: Name | None = Field(None, description="Needed only if the id fits several documents.")
    at: int | None = Field(None, ge=1, le=10**12, description="The line, page, slide or row to start at.")
    offset: int | None = Field(None, ge=0, le=10**12, description="The previous page's `next_offset`. Overrules `at`.")
    max_tokens: TokenBudget = Field(2000, description="Budget for the page.")


class StatusArguments(Arguments):
    job: Name | None = Field(None, description="List only this job, as named by ingest.")


class ForgetArguments(Arguments):
    id: Name | None = Field(None, description="The document to remove, or one of its passages.")
    source: Name | None = Field(None, description="The document's source. With no id, this whole source is removed.")


class TokenArguments(Arguments):
    name: Principal
    groups: Annotated[list[Principal], Field(max_length=500), BeforeValidator(as_list)] = Field([])


class TuneArguments(Arguments):
    judgments: Name = Field(description="A CSV or JSONL file of query and document, TREC qrels, or a BEIR folder.")
    queries: Name | None = Field(None, description="A file of query ids and texts, for judgments that have only ids.")
    split: Name | None = Field(None, description="Which of a BEIR folder's qrels to use, if not test.")
    sample: int | None = Field(None, ge=1, description="Use only this many queries, drawn the same way each time.")
    rerank: bool = Field(True, description="Try reranking too, which takes most of the time.")


class EvalArguments(TuneArguments):
    k: int = Field(10, ge=1, le=100, description="The depth for recall.")
    passage_tokens: list[Annotated[int, Field(ge=PASSAGE_TOKENS[0], le=PASSAGE_TOKENS[-1])]] = Field(
        [], description="Repeat at this passage size, in a scratch index. May be given several times."
    )
    runs: Name | None = Field(None, description="Write TREC run files into this folder.")
    html: Name | None = Field(None, description="Write a report to this file.")


def parse[Model: BaseModel](
    model: type[Model], values: Mapping[str, Any], noun: str = "argument", context: object = None
) -> Model:
    """Validate `values`. A null counts as absent, since some hosts send one for each optional argument."""
    if unknown := [name for name in values if name not in model.model_fields]:
        raise InvalidInputError(f"Unknown {noun} {choices(unknown)}. Valid ones: {choices(model.model_fields)}.")
    try:
        given = {name: value for name, value in values.items() if value is not None}
        return model.model_validate(given, context=context)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            path = [str(step) for step in problem["loc"]]
            if "metadata" in path[:-2] and "[key]" not in path:  # Every member of the union of types complains.
                path = path[: path.index("metadata") + 2]
                problem["msg"] = "Must be a string of up to 2000 characters, a number, a boolean or a list of them"
            elif problem["type"] == "extra_forbidden" and path[:1] == ["documents"]:
                problem["msg"] = f"Unknown key; valid ones are {choices(InlineDocument.model_fields)}"
            elif problem["type"] == "list_type" and path == ["where"]:
                problem["msg"] = 'Must be a list of strings, such as ["type=md", "priority>=2"]'
            elif path[:1] == ["passage_tokens"]:
                path = path[:1]
            elif problem["type"] == "string_pattern_mismatch" and (examples := model.model_fields[path[0]].examples):
                problem["msg"] = f"It must be written like {examples[0]}"
            elif problem["type"] == "string_pattern_mismatch" and "\0" in problem["input"]:
                problem["msg"] = "It holds a NUL character"
            elif problem["type"] == "string_too_short":
                problem["msg"] = "It is empty"
            elif problem["type"] == "dict_type" and path[0] == "sources":
                problem["msg"] = "Write each source as a table of its own, [sources.NAME]"
            elif problem["type"] == "string_unicode":
                problem["msg"] = "Is not valid Unicode; check the encoding of the text"
            problems.setdefault(".".join(path), problem["msg"].removeprefix("Value error, ").rstrip("."))
        listed = [f"Invalid {noun} {where}: {why}." if where else f"{why}." for where, why in problems.items()]
        raise InvalidInputError(" ".join(listed[:MOST_PROBLEMS_LISTED])) from None


def flat_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema without references or nullable unions, which some hosts strip or reject."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def flatten(node: dict[str, Any]) -> dict[str, Any]:
        if reference := node.pop("$ref", None):
            node = definitions[reference.rpartition("/")[2]] | node
        if options := [option for option in node.pop("anyOf", []) if option != {"type": "null"}]:
            node = options[0] | node
        if "properties" in node:
            node["properties"] = {name: flatten(inner) for name, inner in node["properties"].items()}
        elif node.get("type") == "object":
            node["additionalProperties"] = True
        if "items" in node:
            node["items"] = flatten(node["items"])
        noise = ("title", "examples", "pattern", "minLength", "maxLength", "maxItems", "maxProperties", "propertyNames")
        return {key: value for key, value in node.items() if key not in noise and value not in (None, [], {})}

    return flatten(schema)
