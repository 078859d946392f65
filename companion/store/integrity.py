"""Integrity checks and index repair for database files. Every function blocks."""

import sqlite3
import threading
from pathlib import Path

from companion.core.errors import StorageError
from companion.core.i18n import tr
from companion.store import schema
from companion.store.engine import DamagedStoreError, open_connection, translate_sqlite_errors

FILE_HEADER = b"SQLite format 3\0"
_MIN_FILE_BYTES = 512


def read_revision(path: Path) -> str:
    """Raises DamagedStoreError unless `path` is a Companion database. SQLite alone accepts an empty file."""
    try:
        with path.open("rb") as file:
            header = file.read(_MIN_FILE_BYTES)
    except FileNotFoundError:
        raise DamagedStoreError(tr("{path} is missing.").format(path=path)) from None
    except OSError as error:
        raise StorageError(tr("{path} can't be read: {cause}.").format(path=path, cause=error.strerror)) from error
    if header.startswith(FILE_HEADER) and len(header) == _MIN_FILE_BYTES:
        with open_connection(path) as connection:
            if revision := schema.get_revision(connection):
                return revision
    raise DamagedStoreError.from_path(path)


def probe_startup_tables(path: Path) -> None:
    """Raise DamagedStoreError if a table is unreadable without which the window can't reach the health check."""
    with open_connection(path) as connection:
        connection.execute("SELECT (SELECT max(purging) FROM persona), (SELECT count(value) FROM state)").fetchall()


def is_intact(path: Path, stop_event: threading.Event | None = None) -> bool:
    """Run SQLite's integrity check on every page and index, without blocking writers."""
    try:
        with open_connection(path, stop_event) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except DamagedStoreError:
        return False


def is_restorable(path: Path, stop_event: threading.Event | None = None) -> bool:
    try:
        read_revision(path)
    except DamagedStoreError:
        return False
    return is_intact(path, stop_event)


def is_keyword_index_intact(connection: sqlite3.Connection) -> bool:
    """Run the FTS5 integrity check. It counts as a write, so `connection` must be the writer's."""
    try:
        with translate_sqlite_errors(None):
            connection.execute("INSERT INTO keywords (keywords) VALUES ('integrity-check')")
    except DamagedStoreError:
        return False
    return True


def rebuild_keyword_index(connection: sqlite3.Connection) -> None:
    connection.execute("INSERT INTO keywords (keywords) VALUES ('rebuild')")
