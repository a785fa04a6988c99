"""The routes. Only the few that are named here as open are served without a token."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files
from typing import Any

import anyio
from mcp.server import ServerRequestContext
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend
from mcp.server.auth.routes import build_resource_metadata_url, create_protected_resource_routes
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from pydantic import AnyHttpUrl, ConfigDict, TypeAdapter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from whyrank.access import Caller
from whyrank.engine import Engine
from whyrank.errors import WhyrankError
from whyrank.http_settings import HttpSettings
from whyrank.tools.operations import Operations
from whyrank.tools.server import build_server
from whyrank.web.api import api_routes, as_json
from whyrank.web.guards import MB, Limits
from whyrank.web.identity import Identify, OwnerKeys, TokenRequired, Verifier, caller_in
from whyrank.web.oidc import Issuer
from whyrank.web.openapi import HealthReply
from whyrank.web.refusals import MCP_PATH, refusal

METADATA_PATH = "/.well-known/oauth-protected-resource"
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
ROUTES = f"MCP is at {MCP_PATH}, and /openapi.json describes the other routes."
AS_WRITTEN = TypeAdapter(AnyHttpUrl, config=ConfigDict(url_preserve_empty_path=True))
"""Clients compare an issuer letter by letter, so it must not gain a slash."""


def team_app(engine: Engine, url: str, *, read_only: bool) -> ASGIApp:
    """`url` is where callers reach the server."""
    settings, resource = engine.http_settings, AnyHttpUrl(url + MCP_PATH)
    issuer = settings.oidc and Issuer(settings.oidc, url + MCP_PATH)

    async def identify(token: str) -> Caller | None:
        return engine.tokens.caller_of(token) or (await issuer.identify(token) if issuer else None)

    def caller_of(context: ServerRequestContext[Any, Any]) -> Caller:
        assert context.request
        return caller_in(context.request.scope)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with transport.run(), anyio.create_task_group() as tasks:
            if issuer:  # So that a wrong address shows in the log at once.
                tasks.start_soon(issuer.keys.refresh)
            yield
            tasks.cancel_scope.cancel()

    operations = Operations(engine, read_only=read_only)
    transport = StreamableHTTPSessionManager(
        build_server(operations, caller_of),
        json_response=True,
        stateless=True,
        max_request_body_size=settings.largest_body_mb * MB,
    )
    routes = [Route(MCP_PATH, StreamableHTTPASGIApp(transport)), *api_routes(operations)]
    metadata_url = build_resource_metadata_url(resource) if issuer else None
    guarded = _behind_tokens(routes, identify, settings, metadata_url)
    app = _app([*_open_routes(engine), *_metadata_routes(settings, resource)], guarded, lifespan)
    if not settings.origins:
        return app
    return CORSMiddleware(app, settings.origins, ["*"], ["*"], expose_headers=["WWW-Authenticate", "Retry-After"])


def owner_app(engine: Engine, keys: OwnerKeys, flags: str) -> ASGIApp:
    """For `whyrank ui`: it takes no other token, and changes nothing. `flags` give another command the same view."""

    async def open_session(request: Request) -> Response:
        if token := keys.exchange(request.headers.get("authorization", "").removeprefix("Bearer ")):
            return as_json({"token": token, "flags": flags})
        return refusal(request.scope, 401, "This link has been used. The terminal that runs whyrank ui has a new one.")

    guarded = _behind_tokens(api_routes(Operations(engine, read_only=True)), keys.identify, HttpSettings(), None)
    return _app([*_open_routes(engine), Route("/session", open_session, methods=["POST"])], guarded)


def _app(open_routes: Sequence[Route], guarded: ASGIApp, lifespan: Any = None) -> Starlette:
    def no_such_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return refusal(request.scope, error.status_code, f"{error.detail}. {ROUTES}", error.headers)

    app = Starlette(routes=open_routes, lifespan=lifespan, exception_handlers=dict.fromkeys((404, 405), no_such_route))
    # A mount would also take an open route's path with the wrong method.
    app.router.default, app.router.redirect_slashes = guarded, False
    return app


def _behind_tokens(
    routes: Sequence[Route], identify: Identify, settings: HttpSettings, metadata_url: AnyHttpUrl | None
) -> ASGIApp:
    def unavailable(connection: HTTPConnection, error: Exception) -> Response:
        return refusal(connection.scope, 503, str(error))

    scopes = settings.oidc.scopes if settings.oidc else []
    limited = Limits(Router(routes, redirect_slashes=False), settings)
    required = TokenRequired(limited, [], metadata_url, scopes_supported=scopes or None)
    return AuthenticationMiddleware(required, BearerAuthBackend(Verifier(identify)), unavailable)


def _open_routes(engine: Engine) -> list[Route]:
    async def health(request: Request) -> Response:
        try:
            engine.tokens.caller_of("")  # The least that every request needs.
        except WhyrankError:  # Not logged, since a monitor asks again and again.
            return refusal(request.scope, 503, "The index does not open.")
        return as_json(HealthReply(status="ok"))

    async def shell(content: bytes, media_type: str, request: Request) -> Response:
        return Response(content, media_type=media_type)

    routes = [Route("/health", health)]
    for file in files(__package__).joinpath("page").iterdir():
        if media_type := MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            routes.append(Route(path, partial(shell, file.read_bytes(), media_type)))
    return routes


def _metadata_routes(settings: HttpSettings, resource: AnyHttpUrl) -> list[Route]:
    """Clients look for it under the endpoint's path, and then without."""
    if not settings.oidc:
        return []
    issuers = [AS_WRITTEN.validate_python(settings.oidc.issuer)]
    (route,) = create_protected_resource_routes(resource, issuers, settings.oidc.scopes or None, "whyrank")
    return [route, Route(METADATA_PATH, route.endpoint, methods=route.methods)]
