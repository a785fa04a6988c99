"""Files in a folder, or a single file."""

from whyrank.connectors.folder.connector import FolderConnector

__all__ = ["FolderConnector"]
