"""SQLite connections, and translation of SQLite errors to StorageError."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Self
from uuid import uuid4

from sqlalchemy import Connection, Engine, QueuePool, create_engine, event
from sqlalchemy.exc import DBAPIError

from companion.core.errors import StorageError
from companion.core.i18n import tr

_PRAGMAS = (
    "foreign_keys = ON",
    "secure_delete = ON",
    # In WAL mode, NORMAL can lose the last commits to a power cut.
    "synchronous = FULL",
    # On macOS, a plain fsync leaves the data in the drive's cache.
    "fullfsync = ON",
    # Temporary files would put user text outside the data directory.
    "temp_store = MEMORY",
)
_STOP_CHECK_INTERVAL = 100_000


class DamagedStoreError(StorageError):
    @classmethod
    def from_path(cls, path: Path | None) -> Self:
        return cls(
            tr("{path} is damaged.").format(path=path),
            tr("Check it in Settings, under Backups, or with “companion check”."),
        )


def open_engine(path: Path | None) -> Engine:
    """Create an engine for `path`. If `path` is None, the database is in memory until its last connection closes."""
    location = str(path) if path else f"file:/{uuid4().hex}?vfs=memdb"
    engine = create_engine(
        "sqlite://",
        # The driver's own transaction handling leaves reads and schema changes outside transactions.
        creator=lambda: sqlite3.connect(location, uri=not path, isolation_level=None, check_same_thread=False),
        poolclass=QueuePool,
        json_serializer=partial(json.dumps, ensure_ascii=False),
        hide_parameters=True,
    )

    event.listen(engine, "connect", _apply_pragmas)

    @event.listens_for(engine, "begin")
    def begin_transaction(connection: Connection) -> None:
        get_raw_connection(connection).execute("BEGIN")

    return engine


def get_raw_connection(connection: Connection) -> sqlite3.Connection:
    """Return the underlying sqlite3 connection, for bulk operations and SQL that SQLAlchemy can't express."""
    raw_connection = connection.connection.driver_connection
    assert isinstance(raw_connection, sqlite3.Connection)
    return raw_connection


@contextmanager
def open_connection(path: Path, stop_event: threading.Event | None = None) -> Iterator[sqlite3.Connection]:
    """Open a dedicated connection whose statements are interrupted when `stop_event` is set."""
    with translate_sqlite_errors(path), closing(sqlite3.connect(path, isolation_level=None)) as connection:
        _apply_pragmas(connection)
        if stop_event:
            connection.set_progress_handler(stop_event.is_set, _STOP_CHECK_INTERVAL)
        yield connection


def _apply_pragmas(connection: sqlite3.Connection, _: object = None) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


@contextmanager
def translate_sqlite_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_FULL:
                raise StorageError(tr("The disk is full."), tr("Free some space and try again.")) from error
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_IOERR:
                raise StorageError(
                    tr("Companion can't save to {folder}.").format(folder=path and path.parent),
                    tr("Check that the disk has room and that you may write to that folder."),
                ) from error
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise DamagedStoreError.from_path(path) from error
        raise
