"""From a name and its arguments to the engine's reply, for MCP and for the JSON API alike."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

import anyio

from whyrank.access import Caller
from whyrank.arguments import IngestArguments, parse
from whyrank.engine import Engine
from whyrank.errors import NotAllowedError, NotFoundError, StorageError, WhyrankError, choices
from whyrank.tools.definitions import DEFINITIONS, FOR_WRITERS, Definition, instructions

AT_ONCE = 8
"""Of one caller's reads, and again of their writes. The rest wait their turn, and hold up nobody else."""
NO_INDEX = "The index cannot be used right now. The server's log has the cause."

log = logging.getLogger(__name__)


class Operations:
    def __init__(self, engine: Engine, *, read_only: bool, has_one_caller: bool = False) -> None:
        self._has_one_caller = has_one_caller
        self.engine, self._read_only = engine, read_only or engine.is_replica
        self._definitions = {definition.name: definition for definition in DEFINITIONS}
        self._turns = WeakValueDictionary[tuple[str | None, bool], anyio.CapacityLimiter]()

    def also_offering(self, definition: Definition) -> Self:
        """A caller's turns are shared with these."""
        wider = copy(self)
        wider._definitions = self._definitions | {definition.name: definition}
        return wider

    def offered(self, caller: Caller) -> list[Definition]:
        if self._read_only or caller.only_reads:
            return [definition for definition in self._definitions.values() if not definition.writes]
        return list((self._definitions | {own.name: own for own in FOR_WRITERS if not caller.is_owner}).values())

    async def call(self, caller: Caller, name: str, given: Mapping[str, Any]) -> Any:
        """Raises only `WhyrankError`, with a message that the caller may read."""
        if (definition := self._definitions.get(name)) is None:
            raise NotFoundError(f"Unknown tool {name!r}. Valid ones: {choices(d.name for d in self.offered(caller))}.")
        if definition.writes and self._read_only:
            raise NotAllowedError(f"This server is read-only, and does not offer {name}.")
        if definition.writes:
            caller.check_may_write()
        work = partial(self._run, caller, definition, given)
        if self._has_one_caller and name == "search" and self.engine.answers_at_once(given):
            with _told_to(caller, name):  # Handing it to a thread and back would add a tenth.
                return work()
        return await self._in_turn(caller, name, definition.writes, work)

    async def instructions(self, caller: Caller) -> str:
        return instructions(
            await self._in_turn(caller, "status", False, partial(self.engine.sources, caller=caller)), caller
        )

    def _run(self, caller: Caller, definition: Definition, given: Mapping[str, Any]) -> Any:
        # Parsing here keeps an agent from reaching the engine's other parameters, such as `caller`.
        arguments = parse(definition.arguments, given)
        options = {field: getattr(arguments, field) for field in arguments.model_fields_set}
        if isinstance(arguments, IngestArguments):
            options |= {"wait": arguments.wait, "confined": True}
        self.engine.start_serving()
        return getattr(self.engine, definition.name)(**options, caller=caller)

    async def _in_turn(self, caller: Caller, name: str, writes: bool, work: partial[Any]) -> Any:
        turns = self._turns.setdefault((caller.name, writes), anyio.CapacityLimiter(AT_ONCE))
        with _told_to(caller, name):
            # Abandoned on cancellation, so that a waiting ingest does not keep the server from ending.
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=turns)


@contextmanager
def _told_to(caller: Caller, name: str) -> Iterator[None]:
    """Turns any error into one that the caller may read."""
    try:
        yield
    except StorageError as error:
        if caller.is_owner:
            raise
        log.error("%s", error)
        raise StorageError(NO_INDEX) from None
    except WhyrankError:
        raise
    except Exception as error:
        log.exception("The tool %s failed.", name)
        cause = type(error).__name__
        raise WhyrankError(f"{name} failed unexpectedly ({cause}). The server's log has the cause.") from None
