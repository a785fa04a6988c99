"""The JSON API's description, from the models that it parses and the replies that it gives."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, Literal, TypedDict

from pydantic import TypeAdapter

from whyrank.tools.definitions import Definition

REFUSALS = {
    400: "An argument is wrong. Nothing was changed.",
    401: "The token is missing, unknown, revoked or expired.",
    403: "The caller may not do this.",
    404: "There is no such document, source or job, or none that the caller may see.",
    413: "The body is too large.",
    421: "The server does not go by the name in the Host header.",
    429: "The caller is past the rate limit. Retry-After says for how many seconds.",
    500: "It failed unexpectedly. The server's log has the cause.",
    503: "The index, the model or the issuer cannot be used right now.",
}


class Refusal(TypedDict):
    error: str
    error_description: str


class CallerReply(TypedDict):
    name: str | None
    groups: list[str]
    write: bool


class HealthReply(TypedDict):
    status: Literal["ok"]


def describe(definitions: Sequence[Definition]) -> dict[str, Any]:
    types = {
        Refusal,
        CallerReply,
        HealthReply,
        *(kind for each in definitions for kind in (each.arguments, each.reply)),
    }
    schemas, shared = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types], ref_template="#/components/schemas/{model}"
    )

    def content(kind: type) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[kind, "validation"]}}}

    def operation(name: str, description: str, reply: type, statuses: Sequence[int]) -> dict[str, Any]:
        responses = {"200": {"description": "The reply.", **content(reply)}}
        responses |= {str(status): {"description": REFUSALS[status], **content(Refusal)} for status in statuses}
        return {"operationId": name, "description": description, "responses": responses}

    paths: dict[str, Any] = {
        f"/api/{each.name}": {
            "post": operation(each.name, each.description, each.reply, list(REFUSALS))
            | {"requestBody": {"required": True, **content(each.arguments)}}
        }
        for each in definitions
    }
    paths["/api/caller"] = {"get": operation("caller", "Who the token stands for.", CallerReply, [401, 429, 503])}
    paths["/health"] = {"get": operation("health", "Whether the index opens.", HealthReply, [503]) | {"security": []}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "whyrank", "version": version("whyrank")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {"schemas": shared["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
