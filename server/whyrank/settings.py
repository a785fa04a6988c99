"""The keys that every `[sources.NAME]` table has. Each connector adds its own."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from whyrank.arguments import Arguments, Duration, Name, Readers
from whyrank.durations import parse_duration
from whyrank.paths import resolve_path
from whyrank.secrecy import without_credentials

SHORTEST_INTERVAL = 1
CRON_WORDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _beside_the_config(path: str, info: ValidationInfo) -> str:
    return str(resolve_path(path, info.context) if info.context else resolve_path(path))


def _is_interval(text: str) -> str:
    if parse_duration(text) < SHORTEST_INTERVAL:
        raise ValueError(f"It must be {SHORTEST_INTERVAL}s or more. For fresh answers, set max_age")
    return text


def _is_cron(text: str) -> str:
    from cronsim import CronSim, CronSimError

    text = CRON_WORDS.get(text.strip(), text)
    try:
        next(CronSim(text, datetime.now()))  # noqa: DTZ005
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'{str(error) or "It never fires"}. Write five fields, such as "0 * * * *"') from error
    return text


LocalPath = Annotated[Name, AfterValidator(_beside_the_config)]
"""A relative one counts from the config file."""


class Settings(Arguments):
    type: str = "folder"
    readers: Readers = Field([])
    every: Annotated[Duration, AfterValidator(_is_interval)] | None = None
    cron: Annotated[Name, AfterValidator(_is_cron)] | None = None
    full_every: Duration | None = None
    max_age: Duration | None = None
    min_age: Duration = "0s"
    live: bool = False

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError("Give every or cron, not both")
        return self

    @property
    def readers_origin(self) -> str:
        """Where its documents' own readers come from, such as a column. Empty if they have none."""
        return ""

    def address(self) -> Any:
        """What makes it this source and no other. When that changes, it starts anew, and the old one is hidden."""
        return None

    def location(self) -> str:
        """A digest, since even an address without its password may be a secret."""
        return _digest([self.type, self.address()])

    def fingerprint(self) -> str:
        """When it changes, every document is read again."""
        return _digest(
            self.model_dump(mode="json", exclude={*Settings.model_fields, "headers", "env"}, exclude_defaults=True)
        )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(without_credentials(value), sort_keys=True, default=str).encode()).hexdigest()[:16]
