"""Where the server listens, and by which names it may be called."""

import os
import socket
from dataclasses import dataclass
from typing import Self

from whyrank.errors import InvalidInputError, WhyrankError
from whyrank.http_settings import HOST, ORIGIN, HttpSettings, ip_of, is_loopback

LOOPBACK = "127.0.0.1"
BACKLOG = 2048


@dataclass(frozen=True)
class Address:
    host: str
    """As in a URL, so IPv6 is in brackets."""
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """A port alone stays on this machine."""
        given = HOST.fullmatch(f"{LOOPBACK}:{port}" if (port := text.removeprefix(":")).isdecimal() else text.lower())
        if not given or not given["port"] or int(given["port"]) > 65535:
            raise InvalidInputError(f"{text!r} is no address to listen on. Write HOST:PORT, such as {LOOPBACK}:8000.")
        return cls(given["name"], int(given["port"]))

    @property
    def is_everywhere(self) -> bool:
        return (ip := ip_of(self.host)) is not None and ip.is_unspecified

    def listen(self) -> socket.socket:
        is_six = self.host.startswith("[")
        try:
            listener = socket.create_server(
                (self.host.strip("[]"), self.port),
                family=socket.AF_INET6 if is_six else socket.AF_INET,
                backlog=BACKLOG,
                dualstack_ipv6=is_six and self.is_everywhere,
            )
        except (OSError, ValueError) as error:
            cause = os.strerror(number) if (number := getattr(error, "errno", None) or 0) > 0 else "Unknown host"
            raise WhyrankError(f"Cannot listen on {self}: {cause}. Choose another address.") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply's body waits 40 ms.
        return listener

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Names:
    """A stranger's page can point a name of its own at this server. It cannot do that with a bare address."""

    def __init__(self, address: Address, settings: HttpSettings) -> None:
        self._address = address
        self._origins = {*settings.origins, *filter(None, [settings.url])}
        self._hosts = {address.host, *settings.hosts}
        self._hosts |= {url["name"]} if (url := ORIGIN.fullmatch(settings.url or "")) else set()
        self._hosts |= set() if is_loopback(address.host) else {socket.gethostname().lower()}

    def has_host(self, header: str) -> bool:
        """On any port, since tunnels and containers change it."""
        if not (host := HOST.fullmatch(header.lower())):
            return False
        name, is_on_a_network = host["name"], not is_loopback(self._address.host)
        return name in self._hosts or is_loopback(name) or (is_on_a_network and ip_of(name) is not None)

    def has_origin(self, header: str, host: str) -> bool:
        return header.lower() in {f"http://{host.lower()}", f"https://{host.lower()}", *self._origins}
