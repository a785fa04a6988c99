"""Spreading extraction and embedding over a Ray cluster."""
