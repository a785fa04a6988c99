"""Files in a folder, or a single file."""

from whyrank.connectors.folder.connector import FolderConnector, FolderSettings
from whyrank.connectors.folder.tree import Tree

__all__ = ["FolderConnector", "FolderSettings", "Tree"]
