"""Text to keyword terms, the same way for passages and for queries."""
