"""What an index folder holds: the catalog, the keyword index and the vectors."""
