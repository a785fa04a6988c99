"""Embedding models: prepared once in a child process, then run without PyTorch where possible."""
