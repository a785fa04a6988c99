"""The only writer of documents, keywords and vectors."""
