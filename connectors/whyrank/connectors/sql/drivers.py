"""Values that a database holds and its driver refuses. One such cell would fail every sync of its table."""

from typing import Any

TIME_TYPES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")


def sqlite_takes_any_text(connection: Any, record: object) -> None:
    """SQLite stores text unchecked, as from a CSV file in a legacy encoding."""
    connection.text_factory = lambda text: text.decode(errors="replace")


def psycopg_takes_any_time(connection: Any, record: object) -> None:
    """What Python has no value for, such as `infinity`, `24:00` or a mistyped year, comes as PostgreSQL writes it."""
    from psycopg import DataError
    from psycopg.adapt import Buffer, Loader
    from psycopg.pq import Format

    adapters = connection.adapters
    oids = [adapters.types[name].oid for name in TIME_TYPES]
    usual = {oid: adapters.get_loader(oid, Format.TEXT) for oid in oids}

    class TimeOrText(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._usual = usual[oid](oid, context)

        def load(self, data: Buffer) -> Any:
            try:
                return self._usual.load(data)
            except DataError:
                return bytes(data).decode()

    for oid in oids:
        adapters.register_loader(oid, TimeOrText)


ON_CONNECTING = {"pysqlite": sqlite_takes_any_text, "psycopg": psycopg_takes_any_time}
"""By SQLAlchemy's name for the driver."""
