"""Web pages: those of a configured site, and those that ingest adds one by one."""

from whyrank.connectors.web.added import AddedPages
from whyrank.connectors.web.addresses import allows, page_address
from whyrank.connectors.web.site import WebConnector

__all__ = ["AddedPages", "WebConnector", "allows", "page_address"]
