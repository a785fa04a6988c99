"""Knowing a config's secrets, so as to keep them out of messages and documents."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|secret|private)[_-]?key|credentials?(?:_json)?"
    r"|auth(?:orization)?|cookie|signature|(?:^|[_-])(?:sig|pat))$",
    re.IGNORECASE,
)
USER_INFO = re.compile(r"(?<=://)(?P<user>[^/:@\s]*)(?::(?P<password>[^\s]*))?@(?=[^@]*$)")
FLAG = re.compile(r"(?:--?|(?=\w+=))([\w-]+)(?:=(.*))?", re.DOTALL)
"""Or a variable, as in `docker run -e NAME=value`."""
HEADER = re.compile(r"([\w-]+): *(\S.*)", re.DOTALL)
"""As in `--header "Authorization: Bearer TOKEN"`."""
QUOTED = re.compile(r"([\"'])(.*?)\1", re.DOTALL)
HIDDEN = "***"
SHORTEST_HIDDEN = 4

_of_every_config: dict[str, str] = {}
"""A process has one log, however many configs it reads."""


class Secrets:
    def __init__(self) -> None:
        self._in_messages: dict[str, str] = {}
        self._in_documents: set[str] = set()

    def add_variable(self, key: str, name: str, value: str) -> None:
        """Whatever comes from the environment may be secret. Messages show the variable in its place."""
        if len(value) >= SHORTEST_HIDDEN:
            self._in_messages[value] = _of_every_config[value] = f"${{{name}}}"
        if SECRET_NAME.search(name) or SECRET_NAME.search(key):
            self._add(value)

    def add_from(self, value: Any, key: str = "") -> None:
        """What stands under a telling key, after a telling flag, or in a URL."""
        if key == "command" and isinstance(value, str):
            self.add_from([word.strip("\"'") for word in value.split()])
            self.add_from([text for _, text in QUOTED.findall(value)])
        elif isinstance(value, dict):
            for name, inner in value.items():
                self.add_from(inner, name)
        elif isinstance(value, list):
            name = key
            for item in value:
                flag = FLAG.fullmatch(item) if isinstance(item, str) and not SECRET_NAME.search(key) else None
                self.add_from(*((flag[2], flag[1]) if flag else (item, name)))
                name = flag[1] if flag and flag[2] is None else key
        elif isinstance(value, str):
            if SECRET_NAME.search(key):
                self._add(value)
                self._add(value.strip().rpartition(" ")[2])  # As in `Bearer TOKEN`.
            elif (header := HEADER.fullmatch(value)) and SECRET_NAME.search(header[1]):
                self.add_from(header[2], header[1])
            for secret in credentials_in(value):
                self._add(secret)

    def hide(self, message: str) -> str:
        return _hidden(message, self._in_messages)

    def hide_in_document(self, value: Any) -> Any:
        """A password that is an ordinary word stays, since blanking it would spoil the text and give it away."""
        if not self._in_documents:
            return value
        if isinstance(value, dict):
            return {name: self.hide_in_document(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.hide_in_document(item) for item in value]
        for secret in sorted(self._in_documents.copy(), key=len, reverse=True) if isinstance(value, str) else ():
            value = value.replace(secret, HIDDEN)
        return value

    def _add(self, secret: str) -> None:
        for form in {secret, secret.strip(), unquote(secret), quote(secret, safe=""), json.dumps(secret)[1:-1]}:
            if len(form) >= SHORTEST_HIDDEN:
                self._in_messages.setdefault(form, HIDDEN)
                _of_every_config.setdefault(form, HIDDEN)
            if len(form) >= 12 or (len(form) >= 8 and not form.isalpha()):
                self._in_documents.add(form)


def hide_in_log(message: str) -> str:
    return _hidden(message, _of_every_config)


def _hidden(message: str, stand_ins: dict[str, str]) -> str:
    for secret in sorted(stand_ins.copy(), key=len, reverse=True):
        message = message.replace(secret, stand_ins[secret])
    return message


def credentials_in(url: str) -> list[str]:
    if "://" not in url:
        return []
    found = credentials_in_query(url)
    if info := USER_INFO.search(url):  # Git hosts take a token in the user's place.
        found.append(info["password"] or (info["user"] if url.startswith("http") else ""))
    return found


def credentials_in_query(url: str) -> list[str]:
    return [value for name, value in parse_qsl(url.partition("?")[2]) if SECRET_NAME.search(name)]


def without_credentials(value: Any) -> Any:
    """What is left when a password or a token changes."""
    if isinstance(value, dict):
        return {name: without_credentials(inner) for name, inner in value.items() if not SECRET_NAME.search(name)}
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
    if isinstance(value, str) and "://" in value:
        for secret in credentials_in_query(value):
            value = value.replace(secret, "")
        return USER_INFO.sub("", value)
    return value
