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
    fingerprint: str | None
    """If documents can name readers: only under these settings did one that names none really do so."""


class Sharing:
    def __init__(self, config: Config, path_readers: tuple[str, ...]) -> None:
        self._config, self._path_readers = config, path_readers
        self._latest: tuple[str | None, dict[tuple[str, str], _Rule]] = (config.text, _rules(config))

    def readers(self, sources: Iterable[Source]) -> dict[int, tuple[str, ...]]:
        """By source. One that has left the config is missing."""
        rules, readers = self._latest_rules(), dict[int, tuple[str, ...]]()
        for source in sources:
            if source.origin != "config":
                readers[source.id] = self.declared(source)
            elif rule := rules.get((source.name, source.location)):
                readers[source.id] = rule.readers if rule.fingerprint in (None, source.fingerprint) else ()
        return readers

    def declared(self, source: Source) -> tuple[str, ...]:
        """As the server was started."""
        if source.origin == "config":
            return tuple(self._config.sources[source.name].readers)
        return self._path_readers if source.origin == "path" else ()

    def _latest_rules(self) -> dict[tuple[str, str], _Rule]:
        text, rules = self._latest
        if self._config.file and (now := self._config.latest_text()) != text:
            try:
                rules = _rules(load_config(self._config.file, needs_only_folders=True))
            except InvalidInputError as error:
                log.warning("The readers stay as they were, since the config is not valid. %s", error)
            self._latest = (now, rules)
        return rules


def fingerprint_of(settings: Settings) -> str:
    return f"{EXTRACTION_VERSION}/{settings.fingerprint()}"


def _rules(config: Config) -> dict[tuple[str, str], _Rule]:
    return {
        (name, each.location()): _Rule(tuple(each.readers), fingerprint_of(each) if each.has_own_readers else None)
        for name, each in config.sources.items()
    }
