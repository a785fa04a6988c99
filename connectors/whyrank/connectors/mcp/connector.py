"""The source's settings, and its session, which stays open between searches."""

import os
import threading
from collections.abc import Awaitable, Callable
from operator import methodcaller
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from whyrank.arguments import Name, Names
from whyrank.connectors.http import HeaderText
from whyrank.connectors.mcp.results import documents_in
from whyrank.connectors.mcp.session import Server, Session
from whyrank.connectors.programs import Command
from whyrank.errors import choices
from whyrank.protocol import Connector, Context, Document, Settings, SourceError

ABOUT_ONE_REQUEST = (-32601, -32602, -32603)
"""JSON-RPC errors after which the session is still good."""
ASKED_BY = "WHYRANK_ASKED_LIVE"
"""Set for the other server. If that is a whyrank with this very source, it must not start a third, and so on."""


class McpSettings(Settings):
    command: Command | None = None
    env: dict[str, str] = Field({})
    url: Annotated[str, Field(pattern=r"^https?://")] | None = Field(None, examples=["https://HOST/mcp"])
    headers: dict[HeaderText, HeaderText] = Field({})
    tool: Name = "search"
    query_argument: Name = "query"
    arguments: dict[str, Any] = Field({})
    id: Name | None = None
    title: Name | None = None
    text: Names = Field([])

    @model_validator(mode="after")
    def _has_one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either the key command or url")
        return self


class McpConnector(Connector):
    Settings = McpSettings
    settings: McpSettings

    def __init__(self, settings: McpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._session: Session | None = None
        self._lock = threading.Lock()

    def search(self, query: str, limit: int) -> list[Document]:
        arguments = {**self.settings.arguments, self.settings.query_argument: query}
        result = self._ask(lambda client: client.call_tool(self.settings.tool, arguments))
        if result.is_error:
            said = " ".join(block.text for block in result.content if block.type == "text")
            raise SourceError(f"Its tool {self.settings.tool} failed: {said}")
        return documents_in(result, self.settings.id, self.settings.title, self.settings.text)[:limit]

    def warm_up(self) -> None:
        self._connected()

    def check(self) -> str:
        tools, cursor = dict[str, Any](), None
        while True:
            page = self._ask(methodcaller("list_tools", cursor=cursor))
            tools |= {tool.name: tool.input_schema for tool in page.tools}
            if self.settings.tool in tools or not (cursor := page.next_cursor):
                break
        if (schema := tools.get(self.settings.tool)) is None:
            raise SourceError(f"The key tool must name one of the server's tools: {choices(tools)}.")
        if self.settings.query_argument not in (taken := schema.get("properties", {})):
            raise SourceError(f"The key query_argument must name one of the tool's arguments: {choices(taken)}.")
        if missing := set(schema.get("required", ())) - {self.settings.query_argument, *self.settings.arguments}:
            raise SourceError(f"The key arguments must give what the tool requires: {choices(missing)}.")
        return f"It offers the tool {self.settings.tool}."

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
        if session:
            session.end()

    def _ask(self, request: Callable[[Any], Awaitable[Any]]) -> Any:
        session = self._connected()
        was_open = session.has_answered
        try:
            return session.ask(request)
        except Exception as error:
            if getattr(error, "code", None) in ABOUT_ONE_REQUEST:
                raise
            with self._lock:
                self._session = None if self._session is session else self._session
            session.end()
            if was_open and self.settings.url:  # The server may have restarted, and forgotten the session.
                return self._ask(request)
            raise

    def _connected(self) -> Session:
        settings, askers = self.settings, os.environ.get(ASKED_BY, "")
        if settings.fingerprint() in askers:
            raise SourceError("It is the server that is answering.")
        env = {**settings.env, ASKED_BY: f"{askers} {settings.fingerprint()}"}
        with self._lock:
            if self.context.closing.is_set():
                raise SourceError("whyrank is closing.")
            if not self._session or self._session.has_ended:
                self._session = Session(
                    Server(settings.command, env, self.context.config_folder, settings.url, settings.headers)
                )
            return self._session
