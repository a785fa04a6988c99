"""Joining a running Ray cluster, and mapping over items there with Ray Data."""

import logging
import os
import pickle
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any

from whyrank.errors import ClusterError, InvalidInputError
from whyrank.text import single_line

ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
CONNECT_SECONDS = 5


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        _check_reachable(address)
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray.data
        except ImportError as error:
            raise InvalidInputError(
                'A cluster needs Ray. In whyrank\'s clone and environment, run: pip install ".[ray]"'
            ) from error
        self.ray: Any = ray
        self._has_joined = not ray.is_initialized()  # Else the connection is the calling program's.
        try:
            if self._has_joined:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise ClusterError(
                f"Cannot join the Ray cluster at {address}: {_cause(error)} Run this on one of its nodes."
            ) from error
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        self._context = ray.data.DataContext.get_current().copy()
        self._context.enable_progress_bars = self._context.print_on_execution_start = False

    def amounts(self, resource: str) -> list[int]:
        """Of CPUs or GPUs, on each node that has any."""
        amounts = (int(node["Resources"].get(resource, 0)) for node in self.ray.nodes() if node["Alive"])
        return [amount for amount in amounts if amount]

    def cpus(self) -> list[int]:
        """Without any, Ray would wait for ever."""
        if not (cpus := self.amounts("CPU")):
            raise ClusterError("The Ray cluster has no CPUs. Add a node that has some.")
        return cpus

    def map[Result](
        self, start: Callable[[], Callable[[Any], Result]], items: Sequence[object], actors: int = 0, **needs: float
    ) -> Iterator[tuple[int, Result]]:
        """Each item's position and result, in any order. What a worker had begun when it died is done again.

        With `actors`, each of them calls `start` once. Without, it is called for every item.
        """
        data = self.ray.data
        rows = [{"at": at, "item": pickle.dumps(item)} for at, item in enumerate(items)]
        given = (start, version("whyrank"))
        try:
            with data.DataContext.current(self._context):
                dataset = data.from_items(rows, override_num_blocks=len(rows))
                if actors:
                    pool = data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors)
                    dataset = dataset.map(_Worker, fn_constructor_args=given, compute=pool, **needs)
                else:
                    dataset = dataset.map(_work_once, fn_args=given, **needs)
            for row in dataset.iter_rows():
                yield int(row["at"]), pickle.loads(row["result"])
        except Exception as error:
            raise ClusterError(
                f"The Ray cluster failed: {_cause(error)} Each node needs this version of whyrank. "
                "Nothing is lost; ingest again to go on."
            ) from error

    def close(self) -> None:
        if self._has_joined:
            self.ray.shutdown()


class _Worker:
    def __init__(self, start: Callable[[], Callable[[Any], object]], expected_version: str) -> None:
        if (own := version("whyrank")) != expected_version:
            raise ClusterError(f"A node has whyrank {own}, and not {expected_version}.")
        self._work = start()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return {"at": row["at"], "result": pickle.dumps(self._work(pickle.loads(row["item"])))}


def _work_once(row: dict[str, Any], start: Callable[[], Callable[[Any], object]], version: str) -> dict[str, Any]:
    return _Worker(start, version)(row)


def _check_reachable(address: str) -> None:
    """Ray would go on trying for minutes, and for some words start a cluster of its own."""
    if address == "auto":
        return
    if not (parts := ADDRESS.fullmatch(address)) or int(parts["port"]) > 65535:
        raise InvalidInputError(f"{address!r} is not a Ray cluster's address. Give its head's HOST:PORT, or auto.")
    try:
        socket.create_connection((parts["ipv6"] or parts["host"], int(parts["port"])), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ClusterError(f"No Ray cluster answers at {address} ({error}). Check `ray status`.") from error


def _cause(error: Exception) -> str:
    """Ray's messages hold the worker's whole traceback."""
    lines = [line for line in re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines() if line.strip()]
    return single_line(lines[-1] if lines else type(error).__name__)[:300].rstrip(".") + "."
