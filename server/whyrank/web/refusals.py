"""Errors as HTTP replies."""

from collections.abc import Mapping

from mcp_types import INVALID_REQUEST
from starlette.responses import JSONResponse, Response
from starlette.types import Scope

from whyrank.errors import (
    ClosedError,
    InvalidInputError,
    ModelError,
    NotAllowedError,
    NotFoundError,
    SourceError,
    StorageError,
    WhyrankError,
)

MCP_PATH = "/mcp"
CODES = {
    400: "invalid_request",
    401: "invalid_token",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "too_large",
    421: "unknown_host",
    429: "too_many_requests",
    500: "server_error",
    503: "unavailable",
}
STATUSES = {
    NotFoundError: 404,
    NotAllowedError: 403,
    InvalidInputError: 400,
    ClosedError: 503,
    ModelError: 503,
    SourceError: 503,
    StorageError: 503,
    WhyrankError: 500,
}


def refusal(scope: Scope, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """In OAuth's shape, which the SDK's own refusals have. MCP clients show only the message of a JSON-RPC error."""
    if scope["path"] == MCP_PATH:
        error = {"code": INVALID_REQUEST, "message": message}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status, headers)
    return JSONResponse({"error": CODES[status], "error_description": message}, status, headers)


def refusal_for(scope: Scope, error: WhyrankError) -> Response:
    return refusal(scope, next(status for kind, status in STATUSES.items() if isinstance(error, kind)), str(error))
