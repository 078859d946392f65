"""Permanent erasure of text from the database, its backups, the index and the logs."""
