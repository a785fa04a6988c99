"""Who may read the documents that name no readers of their own.

It is stored nowhere. So no server shares more than its own flags and its config file say at that moment.
"""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from whyrank.config import Config, load_config
from whyrank.errors import InvalidInputError
from whyrank.extraction.formats import EXTRACTION_VERSION
from whyrank.records import Source
from whyrank.settings import Settings

log = logging.getLogger(__name__)


class _Rule(NamedTuple):
    readers: tuple[str, ...]
    readers_origin: str


class Sharing:
    def __init__(self, config: Config, path_readers: tuple[str, ...]) -> None:
        self._config, self._path_readers = config, path_readers
        self._latest: tuple[str | None, dict[tuple[str, str], _Rule]] = (config.text, _rules(config))

    def readers(self, sources: Iterable[Source]) -> dict[int, tuple[str, ...]]:
        """By source. One is missing if it left the config, or its readers have yet to be read from a new column."""
        rules, readers = self._latest_rules(), dict[int, tuple[str, ...]]()
        for source in sources:
            rule = rules.get((source.name, source.location))
            if source.origin != "config":
                readers[source.id] = self.declared(source)
            elif rule and not has_other_readers(source, rule.readers_origin):
                readers[source.id] = rule.readers
        return readers

    def declared(self, source: Source) -> tuple[str, ...]:
        """As the server was started."""
        if source.origin == "config":
            return tuple(self._config.sources[source.name].readers)
        return self._path_readers if source.origin == "path" else ()

    def _latest_rules(self) -> dict[tuple[str, str], _Rule]:
        text, rules = self._latest
        if self._config.named and (now := self._config.latest_text()) != text:
            try:
                rules = _rules(load_config(self._config.named, needs_only_folders=True))
                log.warning("The config has changed. Its readers hold now. For any other change, restart.")
            except InvalidInputError as error:
                log.warning("The readers stay as they were, since the config is not valid. %s", error)
            self._latest = (now, rules)
        return rules


def fingerprint_of(settings: Settings) -> str:
    return "/".join(filter(None, [str(EXTRACTION_VERSION), settings.fingerprint(), settings.readers_origin]))


def has_other_readers(source: Source, readers_origin: str) -> bool:
    """Whether its documents were read with their readers from elsewhere."""
    return bool(source.fingerprint) and "".join(source.fingerprint.split("/", 2)[2:]) != readers_origin


def _rules(config: Config) -> dict[tuple[str, str], _Rule]:
    return {
        (name, each.location()): _Rule(tuple(each.readers), each.readers_origin)
        for name, each in config.sources.items()
    }
