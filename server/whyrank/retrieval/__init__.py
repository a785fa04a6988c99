"""Reading the index: search, fetch and status. Every read takes a view."""
