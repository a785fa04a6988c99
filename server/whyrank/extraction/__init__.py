"""A file's bytes to a document. Whatever needs a parser runs in a worker process."""
