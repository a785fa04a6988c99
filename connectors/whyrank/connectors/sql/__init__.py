"""A database query's rows."""

from whyrank.connectors.sql.connector import SqlConnector

__all__ = ["SqlConnector"]
