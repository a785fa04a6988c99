"""Connectors: one module for each type of source."""
