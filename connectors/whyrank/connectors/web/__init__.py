"""Web pages: those of a configured site, and those that ingest adds one by one."""

from whyrank.connectors.web.added import ADDED_BY, AddedPages
from whyrank.connectors.web.addresses import allows, page_address
from whyrank.connectors.web.site import WebConnector

__all__ = ["ADDED_BY", "AddedPages", "WebConnector", "allows", "page_address"]
