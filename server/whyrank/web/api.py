"""The operations as JSON over HTTP."""

from functools import cache
from typing import Any

import pydantic_core
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from whyrank.errors import InvalidInputError, WhyrankError
from whyrank.replies import to_json
from whyrank.tools.definitions import COMPARE
from whyrank.tools.operations import Operations
from whyrank.web.identity import caller_in
from whyrank.web.openapi import CallerReply, describe
from whyrank.web.refusals import refusal_for


def api_routes(tools: Operations) -> list[Route]:
    described, operations = cache(describe), tools.also_offering(COMPARE)

    async def call(request: Request) -> Response:
        try:
            given = _arguments(await request.body())
            return as_json(await operations.call(caller_in(request.scope), request.path_params["name"], given))
        except WhyrankError as error:
            return refusal_for(request.scope, error)
        except ClientDisconnect:
            return Response(status_code=400)

    async def who(request: Request) -> Response:
        caller = caller_in(request.scope)
        may_write = any(definition.writes for definition in operations.offered(caller))
        return as_json(CallerReply(name=caller.name, groups=list(caller.groups), write=may_write))

    async def openapi(request: Request) -> Response:
        return as_json(described(tuple(operations.offered(caller_in(request.scope)))))

    return [Route("/openapi.json", openapi), Route("/api/caller", who), Route("/api/{name}", call, methods=["POST"])]


def as_json(reply: object) -> Response:
    return Response(to_json(reply), media_type="application/json")


def _arguments(body: bytes) -> dict[str, Any]:
    """Whatever its Content-Type says: no cookie is taken, so a form on another site gains nothing by posting here."""
    try:
        given = pydantic_core.from_json(body.removeprefix(b"\xef\xbb\xbf") or b"{}")
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(given, dict):
        raise InvalidInputError('The body must be an object of arguments, such as {"query": "refunds"}.')
    return given
